"""Calling the app on a few inputs, to see what its answers are like. Only redacted answers come back."""

import json
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from evalveto.core.errors import SuiteError
from evalveto.engine.plan import Plan
from evalveto.engine.run import execute
from evalveto.engine.session import open_session
from evalveto.formats.results import Attempt
from evalveto.present.progress import Progress
from evalveto.redact.text import short_text

_SENSITIVE = "no_sensitive_data"
_REMEDY = "give inputs that it takes with --input or --csv, or pass --no-call"
_FOR_A_SERVICE = """describe its request with --body '{"question": "{input}"}', """


class Seen(NamedTuple):
    """What the app did with one input."""

    answers: list[Any]
    error: str | None
    sensitive: bool


def probe(app: dict[str, Any], root: Path, inputs: list[Any], attempts: int, interpreter: str | None) -> list[Seen]:
    """Raises SuiteError where the app answers none of them."""
    config = {
        "suite": {"case_files": ["cases.jsonl"], "default_checks": [_SENSITIVE]},
        "app": app | {"root": str(root)},
        "generation": {"attempts_per_case": attempts, "concurrency": 4},
        "report": {"include_raw_outputs": True},
    }
    with tempfile.TemporaryDirectory(prefix="evalveto-init-") as folder:
        Path(folder, "config.yaml").write_text(json.dumps(config, ensure_ascii=False), "utf-8")
        Path(folder, "cases.jsonl").write_text("".join(json.dumps({"input": given}) + "\n" for given in inputs))
        try:
            with open_session(Path(folder)) as session:
                run = execute(session, Plan(interpreter=interpreter), Progress())
        except SuiteError as error:  # its place is a scratch file, which says nothing to the user
            raise SuiteError(*(problem.message for problem in error.problems)) from None
    seen = [_seen(case.candidate.attempts) for case in run.cases]
    if run.info.faults or all(one.error for one in seen):
        cause = run.info.faults[0].detail if run.info.faults else seen[0].error
        said, remedy = short_text(cause or "", session.redactor, 700), _FOR_A_SERVICE * ("http" in app) + _REMEDY
        raise SuiteError(f"the app gave no answer: {said}. Nothing was written; {remedy}")
    return seen


def _seen(attempts: tuple[Attempt, ...]) -> Seen:
    error = next((attempt.error for attempt in attempts if attempt.error), None)
    answers = [attempt.output for attempt in attempts if not attempt.error]
    return Seen(answers, error, any(attempt.status == "failed" for attempt in attempts))
