"""Digests of the values with which a run's cases failed, so that a review can tell them from others.

A short value can be guessed from its digest. So they stay in the user's own cache folder, and out of the report.
"""

from collections import defaultdict
from contextlib import suppress

from evalveto.call.targets.base import Call
from evalveto.checks.base import Context
from evalveto.core.values import digest
from evalveto.formats.report import Report
from evalveto.formats.results import Attempt, CheckResult, Observation
from evalveto.formats.retrieval import Chunk
from evalveto.suite.model import Suite, turn_cases


def run_key(suite: Suite, report: Report) -> str:
    return digest([str(suite.path), report.run.started, report.run.seconds])


def failure_key(mode: str | None, case_id: str, check: CheckResult) -> str:
    return digest([mode, case_id, check.name, check.turn])


class Fingerprints:
    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        self._by_call: dict[tuple[str | None, Call], dict[str, str]] = {}
        self._last: dict[tuple[str | None, int], tuple[tuple[CheckResult, ...], dict[str, str]]] = {}  # by case

    def see(
        self, mode: str | None, call: Call, observed: Observation, frozen: list[Chunk] | None, attempt: Attempt
    ) -> None:
        self._by_call.pop((mode, call), None)  # it was made again
        if attempt.status != "failed" or call.side != "candidate" or call.purpose not in ("planned", "confirm"):
            return
        last = self._last.get((mode, call.case))
        if last and last[0] is attempt.checks:  # the same answer again, which was not graded anew either
            self._by_call[mode, call] = last[1]
            return
        from evalveto.checks.adoption import adoptions

        case, file, _ = self.suite.located[call.case]
        if file in self.suite.closed_files:
            return
        keys = {name: key for key, name in self.suite.inline_names(case).items()}
        turns, found = turn_cases(case), self._by_call.setdefault((mode, call), {})
        self._last[mode, call.case] = attempt.checks, found
        for result in attempt.checks:
            if result.status == "failed" and (check := self.suite.checks.get(keys.get(result.name, result.name))):
                turn, fingerprint = (result.turn or 0) - 1, ""
                with suppress(Exception):  # it has no value to adopt; and one odd answer must not cost the whole run
                    fingerprint = digest(adoptions(check, Context(turns[turn], observed.turns[turn], frozen)))
                found[failure_key(mode, case.id, result)] = fingerprint

    def by_failure(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for failures in self._by_call.values():
            for key, fingerprint in failures.items():
                found[key].add(fingerprint)
        return found
