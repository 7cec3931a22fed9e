"""An app that has no suite yet: reading its code, and calling it to see what its answers are like."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from evalveto.core.errors import SuiteError
from evalveto.formats.agent import Step
from evalveto.formats.app import EntryPoint
from evalveto.formats.results import Attempt
from evalveto.guard.imports import Program
from evalveto.present.progress import ProgressLine
from evalveto.redact.redactor import short_text
from evalveto.run.options import RunOptions
from evalveto.run.runner import Runner
from evalveto.traces.timeline import calls_in, timeline
from evalveto.workspace.scratch import scratch_folder
from evalveto.workspace.session import Session, open_session

# The second passes every answer. Without it, an empty one would fail the first.
_CHECKS = {"no_sensitive_data": {}, "anything": {"type": "regex", "pattern": "^", "exact": True}}
_REMEDY = "give inputs that it takes with --input or --csv, or pass --no-call"
_WONT_START = "see that its manifest names all that it needs and that its key is set, or pass --no-call"
_FOR_A_SERVICE = """describe its request with --body '{"question": "{input}"}', """
_FOR_A_PATCH = "say what a patched function gives with --returns NAME=JSON, "


class Probed(NamedTuple):
    """What the app did with one case, in each attempt that it answered."""

    answers: list[Any]
    calls: list[list[Step]]
    error: str | None
    sensitive: bool

    def joined(self, later: "Probed") -> "Probed":
        answers, calls = self.answers + later.answers, self.calls + later.calls
        return Probed(answers, calls, self.error or later.error, self.sensitive or later.sensitive)


class Probe:
    def __init__(
        self,
        app: dict[str, Any],
        root: Path,
        folder: Path,
        interpreter: str | None = None,
        judge_for: Callable[[list[str]], dict[str, str]] = lambda models: {},
    ) -> None:
        """`folder` is where the config will be. `judge_for` names a judge, given the models that answered the app."""
        self.app, self.root, self.folder, self.interpreter = app, root, folder, interpreter
        self.may_remember = False  # a conversation's earlier turns; known once it has been called
        self._judge_for = judge_for
        self.judge: dict[str, str] = {}  # its provider and model; likewise
        self.real_tools: dict[str, None] = {}  # those that were called, and not scripted

    @contextmanager
    def _session(self, cases: list[dict[str, Any]], attempts: int = 1) -> Iterator[Session]:
        config = {
            "suite": {"case_files": ["cases.jsonl"], "default_checks": list(_CHECKS)},
            "checks": _CHECKS,
            "app": self.app | {"root": str(self.root)},
            "generation": {"attempts_per_case": attempts, "concurrency": 4},
            "report": {"include_raw_outputs": True},
        }
        asked = (
            {key: self._with_files(case[key]) for key in ("input", "turns", "tools") if key in case} for case in cases
        )
        lines = (json.dumps({"id": f"case_{number}"} | case) + "\n" for number, case in enumerate(asked))
        with scratch_folder() as scratch:
            (scratch.path / "config.yaml").write_text(json.dumps(config, ensure_ascii=False), "utf-8")
            (scratch.path / "cases.jsonl").write_text("".join(lines))
            try:
                with open_session(scratch.path) as session:
                    yield session
            except SuiteError as error:  # its place is a scratch file, which says nothing to the user
                raise SuiteError(*(problem.message for problem in error.problems)) from None

    def _with_files(self, given: Any) -> Any:
        """An agent's `files` count from the config's folder, which isn't there yet."""
        match given:
            case {"files": [*names]} if "python" in self.app:
                paths = [Path(os.path.normpath(self.folder / str(name))) for name in names]
                return given | {"files": list(map(str, paths))} if all(map(os.path.isfile, paths)) else given
        return given

    def files(self) -> list[Path]:
        """The repository's files that the app is made of, its entry point's first. Nothing is run for this."""
        with self._session([{"input": "any"}]) as session:
            app, program = session.suite.config.app, Program(session.suite, session.top)
            served = (EntryPoint(python=word) for word in app.words if re.fullmatch(r"[\w.]+:\w+", word))
            named = [file for entry in (app, *served) for file in program.entry_point(entry)]
            named += program.command(app.words)
            return list(dict.fromkeys([*named, *(session.top / name for name in program.code(named))]))

    def ask(self, cases: list[dict[str, Any]], attempts: int, must_answer: bool = True) -> list[Probed]:
        if not cases:
            return []
        with self._session(cases, attempts) as session:
            runner = Runner(session, RunOptions(interpreter=self.interpreter), ProgressLine())
            run = runner.execute()
        seen = [_seen(case.candidate.attempts, self.app.get("patch", ())) for case in run.cases]
        if run.info.faults or (must_answer and all(one.error for one in seen)):
            cause = run.info.faults[0].detail if run.info.faults else seen[0].error
            remedy = _FOR_A_SERVICE * ("http" in self.app) + _FOR_A_PATCH * ("patch" in self.app) + _REMEDY
            if any(case.candidate.attempts[0].fault == "start" for case in run.cases):
                remedy = _WONT_START
            said = short_text(cause or "", session.redactor, 700)
            raise SuiteError(f"the app gave no answer: {said}. Nothing was written; {remedy}")
        called = (call.name for one in seen for calls in one.calls for call in calls)
        self.real_tools |= dict.fromkeys(name for name in called if name not in self.app.get("patch", ()))
        self.judge = self.judge or self._judge_for(run.candidate.models)
        takes = runner.apps.running["candidate"].target.keywords
        # A service may go by its cookies. A command is offered everything, and seldom reads it.
        is_told = "command" not in self.app and ("history" in takes or "session" in takes)
        self.may_remember = is_told or "http" in self.app or "{session}" in " ".join(self.app.get("command", ()))
        return seen


def _seen(attempts: tuple[Attempt, ...], scripted: Collection[str]) -> Probed:
    error = next((attempt.error for attempt in attempts if attempt.error), None)
    answered = [attempt for attempt in attempts if not attempt.error]
    calls = [calls_in(timeline(attempt, scripted)) for attempt in answered]
    sensitive = any(attempt.status == "failed" for attempt in attempts)
    return Probed([attempt.output for attempt in answered], calls, error, sensitive)
