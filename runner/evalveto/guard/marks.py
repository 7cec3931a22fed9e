"""Keeping what a pull request added or edited from diluting, offsetting or masking a drop."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from evalveto.core.wording import first_few, pluralize
from evalveto.formats.report import Run, SuiteChange
from evalveto.formats.results import CaseResult, CheckResult, SideResult
from evalveto.guard.cases import CaseChanges
from evalveto.guard.config import CheckChanges
from evalveto.guard.differences import change


class Marks:
    """An entry is `check` or `check:part`."""

    def __init__(self, cases: CaseChanges, checks: CheckChanges, changes: list[SuiteChange]) -> None:
        # Not `cases` itself, which would keep the base's whole suite in memory for the run.
        self.new_cases, self.new_in_profile = cases.new_cases, cases.new_in_profile
        self.added, self.edited, self.tightened = cases.marks(checks)
        self.stand_ins, self.checks = cases.stand_ins, checks
        self.free_edits = sorted(c.key for c in changes if not c.loosens and c.kind.endswith("_changed"))

    def marked(self, run: Run) -> list[CaseResult]:
        entered = self.new_in_profile.get(run.info.scope.profile, ())
        new = self.new_cases - self.stand_ins if run.info.retrieval == "live" else self.new_cases
        return [
            replace(
                case, new=case.id in new or case.id in entered, new_checks=tuple(dict.fromkeys(self._new_checks(case)))
            )
            for case in run.cases
        ]

    def _new_checks(self, case: CaseResult) -> Iterator[str]:
        """An edited check that the older versions still pass stays in: failing it is a drop like any other."""
        yield from self.added.get(case.id, ())
        edited = list(self.edited.get(case.id, ()))
        if self.checks.added or self.checks.edited:
            for name in dict.fromkeys(check.name for attempt in case.candidate.attempts for check in attempt.checks):
                yield from self.checks.added.get(name, ())
                edited += self.checks.edited.get(name, ())
        yield from (entry for entry in edited if _failures(case.baseline, entry) or _failures(case.base, entry))

    def masks(self, results: list[CaseResult]) -> list[SuiteChange]:
        """A check that was tightened until the baseline fails it shows no regression, however wrong the candidate is.

        So where the candidate fails it in another way than the baseline, a person has to look.
        """
        masked: dict[str, list[CaseResult]] = defaultdict(list)
        for case in results:
            if case.candidate.status != "failed" or case.new or case.quarantine:
                continue
            names = {check.name for run in case.candidate.runs for check in run.checks}
            for entry in {*(names & self.checks.tightened), *self.tightened.get(case.id, ())}:
                before = _failures(case.baseline, entry)
                if before and not _failures(case.candidate, entry) <= before:
                    masked[entry].append(case)
        return [
            change("check_masked", _wording(entry, masked[entry]), True, entry, self.free_edits)
            for entry in sorted(masked)
        ]


def _wording(entry: str, cases: list[CaseResult]) -> str:
    ids = [f"`{case.id}`" for case in cases if not case.closed]
    subject, listed = (f"`{entry}`", f" ({first_few(ids)})") if ids else ("a check", "")
    return (
        f"{subject} was tightened so that the baseline fails it too, and the candidate fails it in another way, "
        f"which could hide a regression in {pluralize(len(cases), 'case')}{listed}"
    )


def _failures(side: SideResult | None, entry: str) -> set[str]:
    """The ways in which a side's attempts failed an entry."""
    if side is None or (side.status == "passed" and not side.confirmations):
        return set()
    checks = (check for attempt in (*side.attempts, *side.confirmations) for check in attempt.checks)
    return {way for check in checks if check.status == "failed" for way in _ways(check, entry)}


def _ways(check: CheckResult, entry: str) -> list[str]:
    part = entry.removeprefix(f"{check.name}:")
    if entry != check.name and (part == entry or part not in check.parts):
        return []
    if check.score is not None:  # a judge's reason is worded anew each time
        return [str(check.score)]
    position = -1 if entry == check.name else check.parts.index(part)
    own = [span for span in check.spans if span.part == position]
    return [check.detail[span.start : span.end] for span in own or check.spans] or [check.detail]
