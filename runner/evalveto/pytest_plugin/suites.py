"""A suite's one run, and what it means for each test. That is what the JUnit view says, from the redacted report."""

import os
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click
import pytest

from evalveto.api import Job, for_the_caller, parse
from evalveto.cli.run import RunArguments
from evalveto.core.errors import Incomplete, SuiteError
from evalveto.formats.config import FULL_PROFILE
from evalveto.formats.report import Report
from evalveto.github.runner import plain_log
from evalveto.present.escape import one_line
from evalveto.present.junit import Test, case_tests, verdict_test
from evalveto.pytest_plugin.hooks import VERDICT, Outcomes
from evalveto.suite.load import load_suite
from evalveto.suite.select import select

_CLOSED = "closed cases"  # one test for all, as a name or a place in the list would tell them apart


def _name(case_id: str, is_closed: bool) -> str:
    return _CLOSED if is_closed else f"case[{_text([case_id])}]"


def _text(lines: Iterable[str]) -> str:
    return plain_log("\n".join(map(one_line, lines)))


@contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except SuiteError as error:
        said = str(for_the_caller(error)).replace("--suite", "--evalveto")  # that option's name here
        raise pytest.UsageError(_text(f"evalveto: {one}" for one in said.splitlines())) from None


class SuiteRun:
    def __init__(self, arguments: RunArguments, is_terminal: bool) -> None:
        suite = load_suite(Path(arguments.suite), dict(os.environ))
        positions, _ = select(suite, arguments.profile or FULL_PROFILE, arguments.tags, arguments.cases)
        closed, ids = suite.closed_ids, (suite.cases[position].id for position in positions)
        names = dict.fromkeys(_name(case_id, case_id in closed) for case_id in ids)
        self.arguments, self.path = arguments, suite.path.absolute()
        self.tests = sorted(names, key=lambda name: name == _CLOSED)
        self.summary, self._is_terminal = "", is_terminal
        self._outcomes: Outcomes = {}

    @property
    def has_passed(self) -> bool:
        return VERDICT in self._outcomes and self._outcomes[VERDICT][0] == "passed"

    def outcomes(self) -> Outcomes:
        """The first call makes the run."""
        if not self._outcomes:
            try:
                with _as_usage_error():
                    job = Job(self.arguments, self._is_terminal, prints=False)
                    report = job.wait()
            except Incomplete as stop:
                self.summary = _text([f"Evals incomplete: {stop.detail}"])
                self._outcomes = {VERDICT: ("failed", self.summary)}
            else:
                # Only the summary gets the record's text: a test's message goes into pytest's own JUnit file.
                self._outcomes, self.summary = _outcomes(report), plain_log(click.unstyle(job.details.text(report)))
        return self._outcomes


def suite_runs(configs: Sequence[str], options: str, will_run: bool, is_terminal: bool) -> list[SuiteRun]:
    with _as_usage_error():
        try:
            words = shlex.split(options)
        except ValueError as error:
            raise SuiteError(f"--evalveto-args: {error}") from None
        suites = [parse([*words, f"--suite={config}"], will_run) for config in configs]
        if suites[0].shard:
            raise SuiteError("a shard decides nothing, so it can't be a test; use `evalveto run --shard`")
        runs = (SuiteRun(arguments, is_terminal) for arguments in suites)
        return list({run.path.resolve(): run for run in runs}.values())


def _outcomes(report: Report) -> Outcomes:
    tests = defaultdict(list, {VERDICT: [verdict_test(report)]})
    for part in report.parts:
        for case, test in zip(part.cases, case_tests(part, deciding=report.verdict != "passed"), strict=True):
            if part is not report:
                test = test._replace(message=f"with live retrieval, {test.message}")
            tests[_name(case.id, case.closed)].append(test)
    return {name: _outcome(found, name == _CLOSED, report) for name, found in tests.items()}


def _outcome(tests: list[Test], is_closed: bool, report: Report) -> tuple[str, str]:
    if not (marked := [test for test in tests if test.mark]):
        return "passed", ""
    is_red = any(test.mark != "skipped" for test in marked)
    outcome = "failed" if is_red else "skipped" if report.verdict == "incomplete" else "xfailed"
    if is_closed:
        return outcome, f"{len(marked):,} of {len(tests):,} did not pass"
    marked.sort(key=lambda test: test.mark == "skipped")
    return outcome, _text(line for test in marked for line in (test.message, *(test.lines if is_red else ())))
