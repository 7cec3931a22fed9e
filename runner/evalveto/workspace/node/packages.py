"""Installing a side's packages by its own lock file, and building those of its own that the app needs."""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from evalveto.core.values import digest
from evalveto.readers.node.project import LOCKS, PNPM_WORKSPACE, Package, own_files, texts_in
from evalveto.workspace.env_cache import LocalPackage, take_slot
from evalveto.workspace.node.toolchain import Toolchain
from evalveto.workspace.node.tree import Sources, clear, installed_in, own_code_at
from evalveto.workspace.node.versions import wanted_manager
from evalveto.workspace.process import SetupFailed

# Plug'n'Play would need its own loader in each process. The versions are the lock's either way.
YARN_SETTINGS = {"YARN_NODE_LINKER": "node-modules"}
# A lock that is behind its package.json is updated for the run.
_INSTALL = {
    "npm": ["npm", "install"],
    "pnpm": ["pnpm", "install", "--no-frozen-lockfile"],
    "yarn": ["yarn", "install", "--non-interactive", "--ignore-engines"],
    "berry": ["yarn", "install", "--no-immutable"],
}
_SETTINGS = (PNPM_WORKSPACE, ".npmrc", ".yarnrc", ".yarnrc.yml", ".pnpmfile.cjs", ".pnpmfile.mjs")
_LIFECYCLE = re.compile(r"(pre|post)?(install|prepare)|prepublish|pnpm:devPreinstall")
# These scripts set up git's hooks, or read only what the key holds.
_NO_SOURCES = re.compile(r"(npx )?(patch-package|husky|lefthook|simple-git-hooks|only-allow|is-ci)\b[\w .|/-]*")
_COPIED_IN = re.compile(r"""(?i)["' ](file:|\.\.?/\S*\.tgz)|injected|inject-?workspace""")


class Installation:
    def __init__(self, projects: Sequence[Package], sources: Sources, tools: Toolchain) -> None:
        self.projects, self.sources, self.tools = projects, sources, tools
        self.packages = [package for project in projects for package in (project, *project.members)]
        self.locks = {project: project.locks(sources.outside_git) for project in projects}
        self.managers: dict[Package, str] = {}
        for project in projects:
            wanted, to_fetch = wanted_manager(project, self.locks[project])
            self.managers[project] = "berry" if tools.use_manager(wanted, to_fetch, project.folder) else wanted.name
        tools.env |= YARN_SETTINGS if "berry" in self.managers.values() else {}
        self.tree = Path(tempfile.mkdtemp(prefix="node-", dir=tools.scratch)) / "tree"

    def place(self, path: Path) -> Path:
        return self.tree / path.relative_to(self.sources.top)

    def install(self) -> None:
        """Afterwards `tree` has the side's files and its packages, and is this side's until the session ends."""
        if self._reads_sources():
            self._copy()
            self._install()
            return
        slot = take_slot(self._key(), self.tree.parent, self.tools.supervisor, proof="tree")
        self.tree, is_ready = slot.folder / "tree", slot.local_packages() is not None
        slot.begin()
        kept = [self.place(package.folder) / "node_modules" for package in self.packages]
        state = (*LOCKS, ".yarn/install-state.gz", ".yarn/cache")
        kept += [self.place(project.folder) / name for project in self.projects for name in state]

        def remove_sources() -> None:
            clear(self.tree, kept)  # first, so that no link is left to lead out of the tree
            for folder in kept:  # a compiler's notes would tell it that there is nothing to build
                for name in (".cache", ".tmp"):
                    shutil.rmtree(folder / name, ignore_errors=True)

        def release() -> None:
            with suppress(OSError):  # the next run tries again
                remove_sources()

        if not is_ready:
            clear(self.tree, [])
        remove_sources()
        self.tools.supervisor.held.callback(release)
        self._copy()
        if not is_ready:
            self._install()
        slot.finish([LocalPackage(p.name, os.path.relpath(p.folder, self.sources.top), "") for p in self.packages])

    def _copy(self) -> None:
        self.sources.copy_to(self.tree, [project.folder for project in self.projects], self.tools.scratch)

    def _install(self) -> None:
        for project in self.projects:
            command = _INSTALL[self.managers[project]]
            self.tools.run(f"`{command[0]} install`", command, self.place(project.folder))
        home = self.sources.home
        for package in self.packages:
            for entry in installed_in(self.place(package.folder) / "node_modules"):
                is_ours = entry.resolve().is_relative_to(self.tree)
                if not is_ours and own_code_at(entry, home) and self.sources.top != home:
                    where = f"`{entry.name}` is installed from {entry.resolve()}, the candidate's code"
                    raise SetupFailed(f"{where}; name it by a relative path")

    def _files(self, *suffixes: str) -> Iterator[Path]:
        folders = (folder for p in self.projects for folder in (p.folder, p.folder / ".yarn/patches"))
        return (file for folder in folders for file in own_files(folder) if file.suffix in suffixes)

    def _reads_sources(self) -> bool:
        """Then what is installed can change while the manifests stay the same."""
        for package in self.packages:
            scripts = (line for name, line in package.scripts.items() if _LIFECYCLE.fullmatch(name))
            if not all(map(_NO_SOURCES.fullmatch, scripts)):
                return True
            if any(version.startswith(("./", "../", "/")) for version in package.dependencies.values()):
                return True
            files = (package.folder / name for name in ("package.json", *_SETTINGS))
            if any(_COPIED_IN.search(file.read_text(errors="replace")) for file in files if file.is_file()):
                return True
        return any(self._files(".prisma"))  # its client is generated as it is installed

    def _key(self) -> str:
        files = [package.folder / "package.json" for package in self.packages] + list(self._files(".patch"))
        files += [project.folder / name for project in self.projects for name in (*_SETTINGS, *LOCKS)]
        top, env = self.sources.top, self.tools.env
        texts = {str(file.relative_to(top)): digest(file.read_bytes()) for file in files if self.sources.has(file)}
        settings = {
            name: value
            for name, value in env.items()
            if re.match(r"(?i)p?npm_config_|yarn_", name) and not re.search(r"(?i)auth|token|password", name)
        }
        # Without a lock, an old installation for one side would differ from a new one in more than the change.
        day = None if all(self.locks.values()) else int(time.time() // 86_400)
        node = self.tools.version_of("node", self.projects[0].folder)
        return digest(["node", node, list(self.managers.values()), texts, settings, day])[:24]

    def build(self, imported: Iterable[str], missing: Iterable[Path]) -> None:
        """Run the `build` script of each package that should hold a `missing` file, or that is imported as a build."""
        by_name = {package.name: package for package in self.packages}
        seen: set[Package] = set()

        def visit(package: Package, is_needed: bool) -> None:
            if package in seen:
                return
            seen.add(package)
            for name in sorted(package.dependencies.keys() & by_name.keys()):
                visit(by_name[name], self._lacks_entry(by_name[name]))
            if is_needed and "build" in package.scripts:
                project = next(p for p in self.projects if package is p or package in p.members)
                program, name = _INSTALL[self.managers[project]][0], os.path.relpath(package.folder, self.sources.top)
                self.tools.run(
                    f"`{program} run build` in {name}", [program, "run", "build"], self.place(package.folder)
                )

        for file in missing:
            holders = [package for package in self.packages if file.is_relative_to(package.folder)]
            if holders and not self.place(file).exists():
                visit(max(holders, key=lambda package: len(package.folder.parts)), True)
        for name in sorted(by_name.keys() & imported):
            visit(by_name[name], self._lacks_entry(by_name[name]))

    def _lacks_entry(self, package: Package) -> bool:
        manifest = package.manifest
        entries = (text for text in texts_in(manifest.get("exports") or manifest.get("main")) if text.endswith("js"))
        return not all(any(self.place(package.folder).glob(os.path.normpath(entry).lstrip("/"))) for entry in entries)
