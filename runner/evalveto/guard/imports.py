"""The files of a repository that a program is made of, as far as its text tells: Python, Node and shell."""

import hashlib
import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from pathlib import Path

from evalveto.checks.custom import parse_python
from evalveto.core.errors import SuiteError
from evalveto.core.files import read_text
from evalveto.core.patterns import compiled
from evalveto.formats.app import NODE_SUFFIXES, EntryPoint
from evalveto.readers.node.imports import NodeImports, possible_names
from evalveto.suite.model import Suite

Code = dict[str, str]  # by path from the repository's top: a file's text, or its digest where it has none

_LANGUAGES = {".py": "python", ".sh": "shell", ".bash": "shell", ".zsh": "shell"} | dict.fromkeys(NODE_SUFFIXES, "node")
_INTERPRETERS = {"python": r"python[\d.]*|uv", "node": r"node|tsx|ts-node|bun|deno", "shell": r"(ba|da|z)?sh"}
_INSTALLED = {"node_modules", "site-packages"}
_BY_NAME = r"""(?:import_module|__import__|run_module)\(\s*["']([\w.]+)["']"""
_BY_PATH = r"""["'](\.\.?/[^"'\n]*\.py)["']"""
_NOT_READ = r"(?m)^\s*#.*|(?<![=-])>>?\s*[^\s;&|]+"  # a shell's comments, and the files that it writes
_WORD = r"""[^\s"'`;&|()<>=:,]+"""
_UNKNOWN_FOLDER = r"^(\$\{?\w+\}?)?/"  # $HERE/judge.py, or what `$(dirname $0)/judge.py` leaves
_QUOTED = r"""(?<=["'`}])/?([\w.@-][\w./@ -]{0,200})(?=["'`])"""  # also after f"{HERE}
_FILE = r"(?:file://)?([^\n:]{0,200}\w\.[A-Za-z]\w{0,7})(?::[\w$.]+)?"  # also file.py:function
_WRITTEN = r"""(?:write|append)File(?:Sync)?\([^,\n]*|open\([^,\n]*,\s*(?:mode=)?["'][wax]"""


def _existing(folders: Iterable[Path], names: Sequence[str]) -> list[Path]:
    paths = (os.path.normpath(folder / name) for folder in folders for name in names)
    return [Path(path) for path in paths if os.path.isfile(path)]  # noqa: PTH113 (a word may be too long)


def _module_files(module: str, *inside: str) -> list[str]:
    """Importing a module runs each package above it too."""
    stems = list(accumulate(module.strip(".").split("."), "{}/{}".format)) if module.strip(".") else ["."]
    return [f"{stems[-1]}.py", *(f"{stem}/__init__.py" for stem in stems), *(f"{stems[-1]}/{name}" for name in inside)]


def _languages(words: Iterable[str]) -> set[str]:
    names = {word.rpartition("/")[2] for word in words}
    return {language for language, known in _INTERPRETERS.items() if any(re.fullmatch(known, name) for name in names)}


class Program:
    """Where a name could mean several files, all of them count: a new one may come to hide another."""

    def __init__(self, suite: Suite, top: Path) -> None:
        self.suite, self.top = suite, top
        paths = compiled(_WORD).findall(str(suite.config.app.env.get("PYTHONPATH", "")))
        self._folders = dict.fromkeys(suite.root / path for path in (".", "src", *paths))
        self._package_scripts: Code = {}
        self._node = NodeImports(top, suite.root)

    def entry_point(self, entry: EntryPoint) -> list[Path]:
        """The files of a function. Any other entry point has none."""
        if entry.node:
            return _existing([self.top], list(map(str, entry.files(self.suite.folder, self.suite.root))))
        if not entry.python:
            return []
        where = entry.python.rpartition(":")[0]
        if where.endswith(".py"):
            return _existing([self.suite.folder], [where])
        return _existing(self._folders, _module_files(where))

    def command(self, words: Sequence[str]) -> list[Path]:
        """The files that it names, also inside a string for a shell or an interpreter."""
        return [*_existing([self.suite.root], words), *self._in_shell("\n".join(words), self.suite.root)]

    def code(self, files: Iterable[Path]) -> Code:
        """Of these files, and of all that they import or start."""
        found: dict[Path, str] = {}
        waiting = list(files)
        while waiting:
            if (file := waiting.pop()) not in found and self._is_own(file):
                found[file], further = self._read(file)
                waiting += further
        texts = {os.path.relpath(file, self.top): text for file, text in found.items()}
        return texts | self._package_scripts | self._node.rules

    @staticmethod
    def is_code(file: Path) -> bool:
        return file.suffix in _LANGUAGES

    def named_in(self, text: str, folder: Path) -> list[Path]:
        """The files whose names stand between quotes in the code of a file in `folder`."""
        names = [
            word
            for word in compiled(_QUOTED).findall(compiled(_WRITTEN).sub(" ", text))
            if compiled(_FILE).fullmatch(word)
        ]
        return _existing(self.folders_of(text, folder), names) if names else []

    def folders_of(self, text: str, folder: Path) -> set[Path]:
        """Those from which code may count a path: its own, those above, the app's root, and those that it names."""
        near = {folder, self.suite.root, *(parent for parent in folder.parents if parent.is_relative_to(self.top))}
        named = (os.path.normpath(base / word) for word in set(compiled(_QUOTED).findall(text)) for base in near)
        return near | set(map(Path, filter(os.path.isdir, named)))

    def given(self, texts: Iterable[str], folders: set[Path]) -> list[Path]:
        """The files that a check's settings name. A text may be a path, or code that imports or opens some."""
        names, files = set(), []
        for text in texts:
            names |= {
                found[1]
                for word in (text, *compiled(_QUOTED).findall(text))
                if (found := compiled(_FILE).fullmatch(word))
            }
            if "import" in text or "require" in text:
                files += self._in_node(text, folders)
                files += (file for folder in folders for file in self._in_python(text, folder))
        return files + _existing(folders, sorted(names))

    def _is_own(self, file: Path) -> bool:
        homes = (home for home in (self.top, self.suite.folder) if file.resolve().is_relative_to(home))
        return any(_INSTALLED.isdisjoint(file.resolve().relative_to(home).parts) for home in homes)

    def _read(self, file: Path) -> tuple[str, list[Path]]:
        try:
            text = read_text(file)
        except SuiteError:
            with file.open("rb") as stream:
                return hashlib.file_digest(stream, "sha256").hexdigest(), []
        languages = _languages(text.partition("\n")[0].split()) if text.startswith("#!") else set()
        if file.suffix in _LANGUAGES:
            languages = {_LANGUAGES[file.suffix]}
        elif not (file.suffix or languages):
            languages = set(_INTERPRETERS)
        folder = file.resolve().parent  # interpreters follow a link before they look for its imports
        further = self._in_shell(text, folder) if "shell" in languages else []
        further += self._in_node(text, [folder]) if "node" in languages else []
        further += self._in_python(text, folder) if "python" in languages else []
        return parse_python(text)[0] if languages == {"python"} else text, further

    def _in_python(self, text: str, folder: Path) -> list[Path]:
        """Any folder above may be the script's, on `sys.path`, or what a relative import means."""
        above = (parent for parent in folder.parents if parent.is_relative_to(self.top))
        modules = [*parse_python(text)[1], *compiled(_BY_NAME).findall(text)]
        names = {name for module in modules for name in _module_files(module)}
        loaded = _existing([folder], compiled(_BY_PATH).findall(text))
        return _existing({folder, *above, *self._folders}, sorted(names)) + loaded

    def _in_node(self, text: str, folders: Iterable[Path]) -> list[Path]:
        return [file for folder in folders for file in self._node.of(text, folder)]

    def _in_shell(self, text: str, folder: Path) -> list[Path]:
        text = compiled(_NOT_READ).sub(" ", text)
        words = [compiled(_UNKNOWN_FOLDER).sub("", word) for word in compiled(_WORD).findall(text)]
        quoted = text.splitlines()
        for line in text.splitlines():
            with suppress(ValueError):
                quoted += shlex.split(line)
        # A folder that it names may be one for `cd` or PYTHONPATH.
        named = (Path(os.path.normpath(base / word)) for base in (folder, self.suite.root) for word in words)
        self._folders |= dict.fromkeys(filter(os.path.isdir, named))
        names = [*words, *quoted]
        for module in re.findall(r"""(?<!\S)-[a-zA-Z]*?m\s*["']?([\w.]+)""", text):
            names += _module_files(module, "__main__.py")
        for before, word in pairwise(word for word in words if not word.startswith("-")):
            if _languages([before]):  # an interpreter takes a folder too, or a name without its ending
                names += [f"{word}/__main__.py", *possible_names(word)]
        folders = {folder, *self._folders}
        inline = (file for code in quoted if "import" in code for file in self._in_python(code, folder))
        return [*_existing(folders, names), *self._in_node(text, folders), *inline, *self._in_package(words, folders)]

    def _in_package(self, words: list[str], folders: Iterable[Path]) -> Iterator[Path]:
        """The scripts of a package.json that the words run. The rest of that file changes with every dependency."""
        for file in _existing(folders, ["package.json"]) if {"npm", "pnpm", "yarn", "bun"} & set(words) else ():
            with suppress(SuiteError, ValueError, KeyError, TypeError, AttributeError):
                for name, line in json.loads(read_text(file))["scripts"].items():
                    key = f"{os.path.relpath(file, self.top)}#{name}"
                    is_run = (
                        set(compiled(_WORD).findall(re.sub("^(pre|post)", "", name))) <= set(words) or name in words
                    )
                    if is_run and key not in self._package_scripts:
                        self._package_scripts[key] = line
                        yield from self._in_shell(line, file.parent)
