"""Changes to the code that stands between the app and its grades: adapters, and what checks and judges use."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from evalveto.core.values import digest, leaves
from evalveto.formats.app import EntryPoint
from evalveto.formats.report import SuiteChange
from evalveto.guard.differences import change
from evalveto.guard.imports import Code, Program
from evalveto.suite.model import Suite
from evalveto.workspace.checkout import Checkout


class OwnCode:
    def __init__(self, suite: Suite, top: Path) -> None:
        self.suite, self.top = suite, top
        self.adapter = self._adapter()
        self.users: dict[str, list[str]] = defaultdict(list)  # inline checks with the same code count as one here
        for name in suite.checks:
            self.users[suite.inline.source(name)].append(name)
        functions = {name: suite.checks[users[0]].function for name, users in self.users.items()}
        self.checks = {name: self._of_function(function.entry) for name, function in functions.items() if function}
        self.guarded = self._with_data(
            Program(suite, top), (suite.folder / name for name in suite.config.suite.guarded_files)
        )
        paired = [suite.pairwise.name] if suite.pairwise else []
        self.judged = dict.fromkeys(map(suite.inline.source, [*suite.judged_checks, *paired]))
        self.scripts: set[str] = set()  # those that the judge's command names
        if (judge := suite.config.judge) and judge.command:
            program = Program(suite, top)
            named = program.command(judge.command)
            self.scripts = {os.path.relpath(file, top) for file in named if file.name != "__init__.py"}
            self.checks |= dict.fromkeys(self.judged, self._with_data(program, named))
        elif judge and (judge.python or judge.node):
            self.checks |= dict.fromkeys(self.judged, self._of_function(judge))

    def grading(self) -> dict[str, object]:
        """All that the suite's own checks and judge are known to read."""
        text = self.in_the_folder(*self.checks.values())
        files = (file for file in self.suite.folder.rglob("*") if _names(text, file) and file.is_file()) if text else ()
        named = {str(file.relative_to(self.suite.folder)): digest(file.read_bytes()) for file in files}
        given = {name: self.given_to(name, self.params(name)) for name in self.checks}
        return {"code": self.checks, "files": named, "given": given, "guarded": self.guarded}

    def in_the_folder(self, *parts: Code) -> str:
        """The text of those files that are the suite's."""
        code = {path: text for part in parts for path, text in part.items()}
        return "\n".join(text for path, text in code.items() if (self.top / path).is_relative_to(self.suite.folder))

    @cached_property
    def of_the_app(self) -> Code:
        program = Program(self.suite, self.top)
        return program.code(program.entry_point(self.suite.config.app))

    def _of_function(self, entry: EntryPoint) -> Code:
        program = Program(self.suite, self.top)
        return self._with_data(program, program.entry_point(entry))

    @cached_property
    def compared_elsewhere(self) -> set[Path]:
        suite = self.suite
        prompts = (suite.root / prompt for prompt in suite.config.app.prompt_files)
        return {Path(os.path.normpath(file)) for file in {suite.path, *{item.file for item in suite.located}, *prompts}}

    def _with_data(self, program: Program, files: Iterable[Path]) -> Code:
        """These files, what they import from the repository, and what all of that names, but for the app's modules."""
        code: Code = {}
        waiting = [Path(os.path.normpath(file)) for file in files]
        while fresh := {path: text for path, text in program.code(waiting).items() if path not in code}:
            code, waiting = code | fresh, []
            for path, text in fresh.items():
                file = self.top / path
                named = program.named_in(text, file.parent) if program.is_code(file) else []
                if file.is_relative_to(self.suite.folder):  # `_named_files` has its neighbours
                    named = [one for one in named if program.is_code(one) or not one.is_relative_to(self.suite.folder)]
                if named and path not in self.of_the_app:
                    waiting += (one for one in named if one not in self.compared_elsewhere)
        return code

    def params(self, check: str) -> set[str]:
        """The texts in the `params` of all checks with this code."""
        functions = (self.suite.checks[name].function for name in self.users.get(check, ()))
        return {text for one in functions if one for text in leaves(one.params) if isinstance(text, str)}

    def given_to(self, check: str, params: set[str]) -> Code:
        """What those texts name."""
        if not params or not (function := self.suite.checks[self.users[check][0]].function):
            return {}
        program, folders = Program(self.suite, self.top), {self.suite.folder, self.suite.root}
        for file in program.entry_point(function.entry):
            folders |= program.folders_of(self.checks[check].get(os.path.relpath(file, self.top), ""), file.parent)
        return self._with_data(program, set(program.given(params, folders)) - self.compared_elsewhere)

    def in_sources(self, check: str) -> set[str]:
        """The files that are compared as part of the check itself. Those count from the config or from the root."""
        found = set()
        for name in self.suite.checks[self.users[check][0]].sources.get("code", ()):
            paths = {os.path.relpath(base / name, self.top) for base in (self.suite.folder, self.suite.root)}
            if len(paths := paths & self.checks[check].keys()) == 1:
                found |= paths
        return found

    def _adapter(self) -> Code:
        """Its entry files in the suite's folder, and their imports from there unless the app lives there too."""
        suite = self.suite
        found: Code = {}
        for file in Checkout("candidate", self.top, suite.folder, suite.config.app, {}).adapters:
            name = os.path.relpath(file, self.top)
            code = Program(suite, self.top).code([file])
            found[name] = code.get(name) or file.read_text(errors="replace")
            if not suite.root.is_relative_to(suite.folder):
                found |= {path: text for path, text in code.items() if (self.top / path).is_relative_to(suite.folder)}
        return found


def code_changes(old: OwnCode, new: OwnCode, changed: list[str]) -> Iterator[tuple[SuiteChange, list[str]]]:
    """Each change, and the checks whose grades it bears on."""
    for path, content in _differing(old.adapter, new.adapter):
        yield change("adapter_changed", f"the adapter's file `{path}` changed", True, path, content), []
    under_test = old.of_the_app.keys() - old.scripts if old.checks or old.guarded else set()
    listed = {os.path.relpath(old.suite.folder / name, old.top) for name in old.suite.config.suite.guarded_files}
    for path, content in _differing(old.guarded, new.guarded):
        if path in old.guarded or (path in changed and not (old.top / path).exists()):
            detail = f"`{path}` changed, which `suite.guarded_files` covers"
            yield change("file_changed", detail, path in listed or path not in under_test, path, content), []
    reported: set[str] = set()
    for name in (name for name in old.checks if name in new.checks):
        compared = old.in_sources(name) | new.in_sources(name)
        params = old.params(name) & new.params(name)  # a new case may bring its own file
        before, after = (side.checks[name] | side.given_to(name, params) for side in (old, new))
        reported |= before.keys()
        for path, content in _differing(before, after):
            is_ignored_by_git = not (old.top / path).exists() and (new.top / path).exists() and path not in changed
            if path not in compared and not is_ignored_by_git:
                # Holding the app's own modules to an approval would block every pull request.
                is_helper = path not in under_test
                title = new.suite.inline.title(new.users[name][0])
                detail = f"`{path}` changed, which the check `{title}` " + (
                    "uses" if is_helper else "imports from the app"
                )
                kind = "judge_changed" if name in old.judged else "custom_check_changed"
                yield change(kind, detail, is_helper, name, path, content), new.users[name]
    yield from ((found, []) for found in _named_files(old, new, [path for path in changed if path not in reported]))


def _differing(old: Code, new: Code) -> Iterator[tuple[str, list[str | None]]]:
    return ((path, [old.get(path), new.get(path)]) for path in old | new if old.get(path) != new.get(path))


def _names(code: str, file: Path) -> bool:
    named = rf"""["'`/]{re.escape(file.name)}["'`]|\./{re.escape(file.stem)}(\.[mc]?js)?["']"""
    return file.stem in code and bool(re.search(named, code))


def _named_files(old: OwnCode, new: OwnCode, changed: list[str]) -> Iterator[SuiteChange]:
    """Other files in the suite's folder that its code names: a list of banned words, a script's own modules."""
    code = {path: text for part in (old.adapter, *old.checks.values()) for path, text in part.items()}
    text = old.in_the_folder(code)
    compared = old.compared_elsewhere | {old.top / path for path in code}
    for path in changed if text else ():
        file = old.top / path
        if file.is_relative_to(old.suite.folder) and file not in compared and _names(text, file):
            content = [digest(side.read_bytes()) if side.is_file() else None for side in (file, new.top / path)]
            yield change("file_changed", f"`{path}` changed, which the suite's own code names", True, path, content)
