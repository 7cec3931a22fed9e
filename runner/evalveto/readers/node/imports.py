"""The files that JavaScript or TypeScript imports, as far as its text tells."""

import glob
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from evalveto.core.errors import SuiteError
from evalveto.core.files import read_text
from evalveto.core.patterns import compiled
from evalveto.formats.app import NODE_SUFFIXES
from evalveto.readers.node.project import Package, packages_above, read_settings, table, texts_in, upward

_RELATIVE = r"""["'`](\.\.?/[^"'`\n]*)["'`]"""
_IMPORTED = (
    r"""(?<![\w$])(?:(?:from|import)|(?:import|require|resolve)\s*\((?:\s*/\*.*?\*/)?)\s*["'`]([^"'`\s]+)["'`]"""
)
_COMPUTED = r"\$\{[^}]*\}"
_BUILT = r"^(\./)?(dist|build|lib|out)/((esm|cjs)/)?"
_BUILT_IN = (
    r"node:.*|(assert|async_hooks|buffer|child_process|cluster|crypto|dns|events|fs|http2?|https|module|net|os|path"
    r"|perf_hooks|process|querystring|readline|stream|string_decoder|timers|tls|tty|url|util|v8|vm|worker_threads|zlib)"
    r"(/.*)?"
)


def possible_names(name: str) -> list[str]:
    """All that it may stand for. TypeScript writes `./lib.js` for lib.ts."""
    typed = re.sub(r"\.([mc]?)js(x?)$", r".\1ts\2", name)
    stems = (name.rstrip("/"), f"{name}/index")
    return [name, typed, f"{typed}x", *(f"{stem}{suffix}" for stem in stems for suffix in (*NODE_SUFFIXES, ".json"))]


def files_for(folder: Path, name: str) -> list[Path]:
    """A part of the name that is computed may be anything."""
    paths = [os.path.normpath(folder / possible) for possible in possible_names(name)]
    if compiled(_COMPUTED).search(name):
        patterns = [compiled(_COMPUTED).sub("*", glob.escape(path)) for path in paths]
        paths = [found for pattern in patterns for found in sorted(glob.glob(pattern))]  # noqa: PTH207
    return [Path(path) for path in paths if os.path.isfile(path)]  # noqa: PTH113 (a name may be too long)


class NodeImports:
    """Where a name could mean several files, all of them count: a new one may come to hide another."""

    def __init__(self, top: Path, root: Path) -> None:
        self.top, self.root = top, root
        self.packages: set[str] = set()  # those that were imported by name
        self.rules: dict[str, str] = {}  # the aliases and exports that were followed, by `FILE#NAME`
        read = cache(Package)  # finding a workspace's members walks the whole tree
        self._above = cache(lambda folder: packages_above(folder, top, read))
        self._configs = cache(self._configs_for)

    def closure(self, files: Iterable[Path], within: Path) -> dict[Path, str]:
        """The text of these files, and of what they import from inside a folder."""
        found: dict[Path, str] = {}
        waiting = list(files)
        while waiting:
            if (file := waiting.pop()) not in found and file.suffix in NODE_SUFFIXES:
                with suppress(SuiteError):
                    found[file] = read_text(file)
                    further = (other for other in self.of(found[file], file.parent) if other.is_relative_to(within))
                    waiting += (other for other in further if "node_modules" not in other.relative_to(within).parts)
        return found

    def of(self, text: str, folder: Path) -> Iterator[Path]:
        """Of a file in `folder`. Any relative path counts, as the code may read that file or start it."""
        for name in dict.fromkeys(compiled(_RELATIVE).findall(text)):
            yield from () if compiled(_COMPUTED).search(name) else files_for(folder, name)
        for name in dict.fromkeys(compiled(_IMPORTED).findall(text)):
            if name.startswith("."):
                yield from files_for(folder, name)
            elif not (name.startswith("${") or compiled(_BUILT_IN).fullmatch(name)):
                aliased = list(self._by_alias(name, folder))
                if not (aliased or name.startswith("#")):
                    self.packages.add("/".join(name.split("/")[: 1 + name.startswith("@")]))
                yield from (*aliased, *self._in_workspace(name, folder))

    def _by_alias(self, name: str, folder: Path) -> Iterator[Path]:
        configs = self._configs(folder)
        bases = [file.parent / str(options["baseUrl"]) for file, options in configs.items() if "baseUrl" in options]
        for base in bases:
            yield from files_for(base, name)
        for file, options in configs.items():
            for target in self._targets(name, table(options, "paths"), file):
                nearest = next(iter(configs)).parent
                for base in (file.parent, *bases):
                    yield from files_for(base, target.replace("${configDir}", str(nearest)))
        for package in self._above(folder) if name.startswith("#") else ():
            for target in self._targets(name, table(package.manifest, "imports"), package.folder / "package.json"):
                yield from self._in_package(package, target)

    def _in_workspace(self, name: str, folder: Path) -> Iterator[Path]:
        above = self._above(folder)
        known = [(package.name, package) for outer in above for package in (outer, *outer.members)]
        for outer in above:
            for alias, version in outer.dependencies.items():
                if version.startswith(("file:", "link:", "portal:", "./", "../")) and name.startswith(alias):
                    known.append((alias, Package(Path(os.path.normpath(outer.folder / version.split(":")[-1])))))
        for called, package in known:
            if called and f"{name}/".startswith(f"{called}/"):
                inside, exports = f".{name.removeprefix(called)}", package.manifest.get("exports")
                if not (isinstance(exports, dict) and any(key.startswith(".") for key in exports)):
                    exports = {".": exports or [package.manifest.get("main"), "."], "./*": "./*"}
                for target in self._targets(inside, exports, package.folder / "package.json"):
                    yield from self._in_package(package, target)

    def _in_package(self, package: Package, target: str) -> list[Path]:
        """A built file is seldom committed, so its likely source counts too."""
        source = re.sub(r"\.[mc]?js$", "", compiled(_BUILT).sub("src/", target))
        return files_for(package.folder, target) + files_for(package.folder, source)

    def _targets(self, name: str, rules: dict[str, Any], file: Path) -> Iterator[str]:
        for pattern, targets in rules.items():
            if match := re.fullmatch(re.escape(pattern).replace(r"\*", "(.*)", 1), name):
                self.rules[f"{os.path.relpath(file, self.top)}#{pattern}"] = json.dumps(targets)
                yield from (target.replace("*", "".join(match.groups())) for target in texts_in(targets))

    def _configs_for(self, folder: Path) -> dict[Path, dict[str, Any]]:
        """The compiler's options in each config above it or the app's root, and in those that they build on."""
        folders = [*upward(folder, self.top), *upward(self.root, self.top)]
        waiting = [above / name for above in folders for name in ("tsconfig.json", "jsconfig.json")]
        found: dict[Path, dict[str, Any]] = {}
        for file in waiting:
            if file not in found and file.suffix == ".json" and file.is_file():
                config = read_settings(file)
                found[file] = table(config, "compilerOptions")
                for name in texts_in([config.get("extends"), config.get("references")]):
                    waiting += [*files_for(file.parent, name), *files_for(file.parent, f"{name}/tsconfig.json")]
                    waiting += self._in_workspace(name, file.parent)
        return found


def node_sources(entry: str, folder: Path, root: Path) -> dict[str, str]:
    """An entry point's code, and what it imports from the suite's folder. Raises ValueError where it is missing."""
    where = entry.rpartition(":")[0]
    files = [Path(os.path.normpath(base / where)) for base in (folder, root) if (base / where).is_file()]
    if not files:
        raise ValueError(f"there is no file {where} beside the config or in app.root")
    found = NodeImports(Path(os.path.commonpath([folder, root])), root).closure(files, folder)
    return {
        os.path.relpath(file, folder if file.is_relative_to(folder) else root): text for file, text in found.items()
    }
