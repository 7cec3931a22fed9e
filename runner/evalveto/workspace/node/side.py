"""What a side needs of Node, for its app and for the suite's own code."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from evalveto.core.errors import SuiteError
from evalveto.formats.app import NODE_SUFFIXES, App, EntryPoint
from evalveto.readers.node.imports import NodeImports, files_for
from evalveto.readers.node.project import LOCKS, Package, packages_above, project_of, upward
from evalveto.workspace.node.packages import Installation
from evalveto.workspace.node.toolchain import Toolchain
from evalveto.workspace.node.tree import Sources, lend_packages
from evalveto.workspace.node.versions import HAS_MODULE_HOOKS, Wanted, wanted_manager, wanted_node
from evalveto.workspace.process import SetupFailed
from evalveto.workspace.side import Node, Workspace

_MANAGERS = ("npm", "pnpm", "yarn")


def _named_files(section: EntryPoint, side: Workspace) -> list[Path]:
    """The code that it names, whether or not that has been built."""
    if section.node:
        places = section.files(side.folder, side.root)
        return [next((file for file in places if file.is_file()), places[-1])]
    words = " ".join(section.words).split()
    found = [side.root / word for word in words if word.endswith(NODE_SUFFIXES)]
    for package in packages_above(side.root, side.top)[:1]:
        lines = [package.scripts.get(word, "") for word in words] if words[0] in _MANAGERS else []
        found += [package.folder / word for word in " ".join(lines).split() if word.endswith(NODE_SUFFIXES)]
        if re.search(r"\bnext start\b", " ".join([*words, *lines])):
            found.append(package.folder / ".next")
    return found


def _uses_bun(project: Package) -> bool:
    return {LOCKS[lock] for lock in project.locks()} == {"bun"} or "bun@" in str(project.manifest.get("packageManager"))


class NodeSide:
    """`workspace` is the side as it is checked out. `graders` are the suite's own checks and judge."""

    def __init__(
        self, workspace: Workspace, app: App, graders: Sequence[EntryPoint], home: Path, scratch: Path
    ) -> None:
        self.side, self.app, self.home = workspace, app, home
        self.graders = [section for section in graders if section.node]
        self.has_workers = bool(app.node or self.graders)
        self.files = _named_files(app, workspace) if app.runs_on_node else []
        own = (file.parent for file in self.files if not file.is_relative_to(workspace.folder))
        self.start = next((folder.resolve() for folder in own if app.node), workspace.root)
        settings = (
            tree / folder.relative_to(workspace.top) / ".npmrc"
            for tree in (workspace.top, home)
            for folder in upward(self.start, workspace.top)
            if folder.is_relative_to(workspace.top)
        )
        scratch.mkdir(parents=True, exist_ok=True)
        npmrc = next((file for file in settings if file.is_file()), None)
        self.tools = Toolchain(workspace.env, scratch, workspace.supervisor, npmrc)

    def with_node(self) -> dict[str, str]:
        """The variables, with a Node on the PATH. This comes before `app.setup`, which may need it."""
        try:
            self._choose_node()
        except (SetupFailed, SuiteError) as error:
            # A command may do with the Node that there is, or its `setup` may bring one.
            if self.has_workers or not (self.app.setup or self.tools.which("node")):
                raise SetupFailed(str(error)) from None
        project = project_of(self.start, self.side.top)
        if project and self.app.setup and (named := set(re.findall(r"\w+", self.app.setup)) & set(_MANAGERS)):
            with suppress(SetupFailed):
                wanted, to_fetch = wanted_manager(project, project.locks())
                # One that the command installs by itself is left to it.
                if wanted.name in named and not re.search(r"corepack|\s(-g|--global)\b", self.app.setup):
                    self.tools.use_manager(wanted, to_fetch, project.folder)
        return self.tools.env

    def _choose_node(self) -> None:
        wanted, modern = wanted_node(self.start, self.side.top), Wanted("Node", HAS_MODULE_HOOKS)
        here = next(folder for folder in (*upward(self.start, self.side.top), self.side.root) if folder.is_dir())
        found = self.tools.version_of("node", here)
        if wanted.fits(found) and (modern.fits(found) or not self.has_workers):
            return
        if not self.has_workers and re.search(r"^none$|\bnodejs\b|\bnvm\b", self.app.setup or ""):
            return  # a command that wants nothing installed, or that installs a Node by itself
        self.tools.fetch_node(wanted)
        if self.has_workers and not modern.fits(self.tools.version_of("node", here)):
            raise SetupFailed(f"{wanted} is too old for a `node` entry point, which needs 18.19, 20.6 or later")

    def finish(self, workspace: Workspace, has_run_setup: bool) -> Workspace:
        """With its packages and the loader."""
        self.tools.env = dict(workspace.env)
        top = tree = self.side.top
        shared = [(self.side.root / name).parent.resolve() for name in self.app.shared_packages]
        if not (self.app.setup or shared):
            tree = self._install()
        elif top != self.home and (shared or (self.app.node and not has_run_setup)):
            lend_packages(self.home, top, shared)
        start = tree / self.start.relative_to(top) if self.start.is_relative_to(top) else self.start
        ready = workspace._replace(env=self.tools.env)
        if self.has_workers:
            has_patches = any(patch.kind == "node" for patch in workspace.patches)
            ready = ready._replace(node=Node(tree, *self.tools.loader(start, tree, has_patches)))
        if not self.app.runs_on_node or tree == top:
            return ready
        ready = ready._replace(top=top, root=self.side.root, folder=self.side.folder).moved_to(tree)
        programs = (f"{folder}/node_modules/.bin" for folder in upward(ready.root, tree))
        return ready._replace(env=ready.env | {"PATH": ":".join([*programs, ready.env["PATH"]])})

    def _install(self) -> Path:
        """The tree that has the side's code and its packages."""
        side = self.side
        shared = [side.root / name for name in self.app.shared_files]
        sources = Sources(side.top, self.home, shared, side.supervisor)
        imported: set[str] = set()
        projects: dict[Path, Package] = {}
        missing = [file for file in self.files if not sources.has(file) and not self._stands_for_source(file, sources)]
        for start, files, is_sure in self._needs(bool(missing)):
            imports = NodeImports(side.top, side.root)
            imports.closure(files, side.top)
            if start.is_relative_to(side.top) and (is_sure or imports.packages):
                imported |= imports.packages
                if not files or missing:  # its imports can't be seen
                    imported |= {name for near in packages_above(start, side.top)[:1] for name in near.dependencies}
                if (project := project_of(start, side.top)) and (self.has_workers or not _uses_bun(project)):
                    projects.setdefault(project.folder, project)
        if not projects:
            return side.top
        installation = Installation(list(projects.values()), sources, self.tools)
        try:
            installation.install()
            installation.build(imported, missing)
            sources.link_the_rest(installation.tree)
        except OSError as error:
            raise SetupFailed(f"its files can't be copied: {error}") from None
        return installation.tree

    @staticmethod
    def _stands_for_source(file: Path, sources: Sources) -> bool:
        return any(map(sources.has, files_for(file.parent, file.name)))

    def _needs(self, is_unbuilt: bool) -> Iterator[tuple[Path, list[Path], bool]]:
        """Each folder whose packages may be needed, the code that would import them, and whether they surely are."""
        if self.app.runs_on_node:
            is_bare = self.app.words[:1] == ["node"] and len(self.app.words) == 2 and self.files and not is_unbuilt
            yield self.start, self.files, not is_bare
        for section in self.graders if self.side.side == "candidate" else ():
            files = _named_files(section, self.side)
            yield files[0].parent.resolve(), files, False
