"""A build backend with no dependencies. Like setuptools, it leaves an egg-info folder beside the sources."""

import tomllib
import zipfile
from pathlib import Path


def wheel(folder, name, version, files, dependencies=()):
    info = f"{name}-{version}.dist-info"
    requires = "".join(f"Requires-Dist: {dependency}\n" for dependency in dependencies)
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    file = Path(folder) / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(file, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return file.name


def _build(folder, files):
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    Path(f"{project['name']}.egg-info").mkdir(exist_ok=True)
    for template in Path("src").rglob("*.py.in"):
        template.with_suffix("").write_text(template.read_text())
    return wheel(folder, project["name"], project["version"], files, project["dependencies"])


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    return _build(wheel_directory, {str(f.relative_to("src")): f.read_text() for f in Path("src").rglob("*.py")})


def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    return _build(wheel_directory, {f"{Path.cwd().name}.pth": str(Path("src").absolute())})
