"""Node, a package manager and the loader: from the PATH or the project where they fit, and else fetched once."""

import base64
import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from evalveto.core.values import digest, lookup
from evalveto.readers.node.project import read_settings, upward
from evalveto.workspace.env_cache import take_slot
from evalveto.workspace.node.versions import Wanted, best_node
from evalveto.workspace.process import INSTALL_SECONDS, Finished, SetupFailed, Supervisor

_HERE = Path(__file__).parent
_QUIET = {
    "NO_COLOR": "1",
    "npm_config_audit": "false",
    "npm_config_fund": "false",
    "npm_config_update_notifier": "false",
    "YARN_ENABLE_TELEMETRY": "0",
    "COREPACK_ENABLE_DOWNLOAD_PROMPT": "0",
    "HUSKY": "0",
}
_FITTING_TSX = Wanted("tsx", ">=4.19")


class Toolchain:
    def __init__(self, env: dict[str, str], scratch: Path, supervisor: Supervisor, npmrc: Path | None) -> None:
        """`npmrc` is the project's, which may name a registry."""
        self.env, self.scratch, self.supervisor, self._npmrc = dict(env), scratch, supervisor, npmrc

    def which(self, program: str) -> str | None:
        return shutil.which(program, path=self.env.get("PATH", os.defpath))

    def put_first(self, folder: Path) -> None:
        self.env["PATH"] = f"{folder}{os.pathsep}{self.env.get('PATH', os.defpath)}"

    def run(self, name: str, command: Sequence[str | Path], cwd: Path, answers: bool = False, **more: str) -> Finished:
        env = {key: value for key, value in self.env.items() if key != "NODE_ENV"}  # `production` leaves tools out
        done = self.supervisor.run(command, cwd, env | _QUIET | more, INSTALL_SECONDS, log_output=not answers)
        if done.code:
            raise SetupFailed(f"{name} failed with exit code {done.code}:\n{done.log}".removesuffix(":\n"))
        return done

    def version_of(self, program: str, cwd: Path) -> str:
        """Empty where it isn't there. A version manager's shim answers by the folder."""
        env = self.env | {"COREPACK_ENABLE_NETWORK": "0"}
        done = self.supervisor.run([program, "--version"], cwd, env, 60)
        return "" if done.code else done.text.strip().removeprefix("v")

    def _kept(self, identity: object, make: Callable[[Path], object]) -> Path:
        """A folder that is made once, for all sides and runs."""
        key = digest([identity, sys.platform, platform.machine()])[:24]
        slot = take_slot(key, self.scratch, self.supervisor, shelf="tools")
        if slot.local_packages() is None:
            slot.begin()
            shutil.rmtree(slot.folder, ignore_errors=True)
            slot.folder.mkdir()
            make(slot.folder)
            slot.finish([])
        slot.share()
        return slot.folder

    def fetch_node(self, wanted: Wanted) -> None:
        """And put it first on the PATH."""
        what = f"fetching {wanted} from conda-forge"

        def library(folder: Path) -> None:
            from uv import find_uv_bin

            install = [find_uv_bin(), "pip", "install", "--python", sys.executable, "--target", str(folder)]
            index = {"UV_INDEX_URL": self.env.get("UV_INDEX_URL") or self.env.get("PIP_INDEX_URL", "")}
            self.run(what, [*install, "--require-hashes", "-r", _HERE / "conda.lock"], folder, False, **index)

        def node(folder: Path) -> None:
            rattler = self._kept((_HERE / "conda.lock").read_text(), library)
            with tempfile.TemporaryDirectory(dir=self.scratch) as cache:
                script: list[str | Path] = [sys.executable, "-I", _HERE / "conda.py", rattler, cache]
                if not (version := best_node(wanted, self.run(what, script, folder, answers=True).text.split())):
                    raise SetupFailed(f"{wanted} is neither on the PATH nor on conda-forge")
                self.run(what, [*script, version, folder / "conda"], folder)
            (folder / "bin").mkdir()  # without its libraries' programs, such as openssl
            for program in ("node", "npm", "npx"):
                (folder / "bin" / program).symlink_to(f"../conda/bin/{program}")

        self.put_first(self._kept(["node", wanted.range], node) / "bin")

    def _npm(self, what: str, folder: Path, *arguments: str) -> None:
        if not self.which("npm"):
            raise SetupFailed(f"{what} needs npm, which is not on the PATH beside Node")
        if self._npmrc:
            (folder / ".npmrc").symlink_to(self._npmrc)
        try:
            self.run(what, ["npm", *arguments, "--prefix", folder, "--include=optional", "--package-lock"], folder)
        finally:
            (folder / ".npmrc").unlink(missing_ok=True)

    def use_manager(self, wanted: Wanted, to_fetch: str, project: Path) -> bool:
        """Have it on the PATH. True for Yarn from version 2 on, which is another program in all but its name."""
        is_berry = wanted.name == "yarn" and not to_fetch.lstrip("^~=").startswith(("0", "1"))
        package = "@yarnpkg/cli-dist" if is_berry else wanted.name
        if is_berry and read_settings(project / ".yarnrc.yml").get("yarnPath"):
            wanted, package, to_fetch = Wanted("yarn"), "yarn", "1"  # any version hands over to the project's own

        def manager(folder: Path) -> None:
            what = f"fetching {wanted} with npm"
            self._npm(what, folder, "install", "--ignore-scripts", f"{package}@{to_fetch}")
            got = lookup(read_settings(folder / "package-lock.json"), "packages", {}).get(f"node_modules/{package}", {})
            checksum = base64.b64decode(got.get("integrity", "").removeprefix("sha512-")).hex()
            if wanted.checksum not in ("", checksum) and not is_berry:  # there, it is of a file and not of the package
                raise SetupFailed(f"{wanted} has another checksum in the registry than in `packageManager`")
            self._npm(what, folder, "rebuild", "--ignore-scripts=false", package)  # pnpm puts its program in place

        # Outside the project, where a manager wouldn't fetch another version of itself just to answer.
        if not wanted.fits(self.version_of(wanted.name, self.scratch)):
            self.put_first(self._kept([package, to_fetch, wanted.checksum], manager) / "node_modules/.bin")
        return is_berry

    def loader(self, start: Path, top: Path, with_parser: bool) -> tuple[Path, Path | None]:
        """The folders of tsx and acorn."""

        def pinned(folder: Path) -> None:
            shutil.copytree(_HERE / "loader", folder, dirs_exist_ok=True)
            self._npm("fetching tsx, which loads TypeScript,", folder, "ci", "--ignore-scripts")

        installed = (folder / "node_modules/tsx" for folder in upward(start, top))
        fitting = (
            tsx for tsx in installed if _FITTING_TSX.fits(str(read_settings(tsx / "package.json").get("version")))
        )
        if (own := next(fitting, None)) and not with_parser:
            return own.resolve(), None
        ours = self._kept((_HERE / "loader/package-lock.json").read_text(), pinned) / "node_modules"
        return own.resolve() if own else ours / "tsx", ours / "acorn"
