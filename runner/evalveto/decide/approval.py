"""What a person can approve of a report, and the report under that approval."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from evalveto.core.rules import LOAD
from evalveto.core.values import canonical, digest
from evalveto.decide.merge import runs_of
from evalveto.decide.report import build_report
from evalveto.formats.policy import DROPS
from evalveto.formats.report import Gate, Report, Run, SuiteChange, has_own_decline
from evalveto.formats.results import CaseResult
from evalveto.redact.redactor import Redactor

BY_OPTION = "--approve"
MOST_ITEMS = 400  # of each kind, so that a record leaves most of a comment to people
_ITEM_BYTES = 12
_MOST_LIMITS = 100
_RISE_ROOM, _LATENCY_ROOM, _DROP_ROOM = 0.1, 0.25, 0.02  # as shares of the metric


def _item(name: object) -> bytes:
    return hashlib.sha256(canonical(name)).digest()[:_ITEM_BYTES]


class Items(Struct, array_like=True):
    """Digests of the first items one by one, and of all of them together."""

    singly: bytes = b""
    together: str = ""

    @classmethod
    def of(cls, names: Iterable[object]) -> Self:
        items = sorted(set(map(_item, names)))
        return cls(b"".join(items[:MOST_ITEMS]), digest(b"".join(items)) if len(items) > MOST_ITEMS else "")

    def hold(self, groups: Sequence[Sequence[object]]) -> list[bool]:
        """For each group, whether all of its names are among the items."""
        if self.together and self == Items.of(name for group in groups for name in group):
            return [True] * len(groups)
        known = {self.singly[at : at + _ITEM_BYTES] for at in range(0, len(self.singly), _ITEM_BYTES)}
        return [known.issuperset(map(_item, group)) for group in groups]


def _loosening(changes: Iterable[SuiteChange]) -> list[SuiteChange]:
    return [change for change in changes if change.loosens]


def _approvable(report: Report) -> list[CaseResult]:
    vetoed = {case_id for part in report.parts for case_id in part.critical_vetoes}
    shown = {case_id for part in report.parts for case_id in part.regressed}  # a relayed report may mark others
    marked = (case for part in report.parts for case in part.cases if case.change == "regressed")
    regressed = (case for case in marked if case.id in shown)
    return [case for case in regressed if not (case.critical or case.quarantine or case.id in vetoed)]


def _breaks(case: CaseResult) -> list[object]:
    """A case that breaks in a further check is a new regression."""
    return [(case.id, check) for check in case.broke or ("",)]


def _broken_limits(report: Report) -> list[Gate]:
    """Those that are approved by their names."""
    gates = [gate for part in report.parts for gate in part.gates if gate.status in ("failed", "approved")]
    if any(part.run.overload for part in report.parts):
        gates.append(Gate(rule=LOAD, kind="", limit=0, unit="count", status="failed", step=0))
    return [gate for gate in gates if gate.step is not None]


def _with_room(gate: Gate) -> float:
    """The largest step that is still the one that was seen, since the next run's noise is another."""
    step = gate.step or 0
    if gate.kind in DROPS:
        return step + _DROP_ROOM
    return step + (_LATENCY_ROOM if gate.unit == "ms" else _RISE_ROOM) * (1 + abs(step))


class Listing(Struct, array_like=True):
    head: str | None = None  # the commit for which it was made
    changes: Items = msgspec.field(default_factory=Items)
    regressions: Items = msgspec.field(default_factory=Items)
    decline: bool = False  # one that has no single culprit; with no cases to list, it holds for that commit alone
    limits: dict[str, dict[str, float]] = {}  # the largest step that is covered, by the rule and the limit's key
    closed: int = 0  # how many of the regressions are of closed cases, whose names change from run to run
    passed: bool = False

    @classmethod
    def of(cls, head: str | None, changes: Iterable[SuiteChange], report: Report | None) -> Self:
        cases, passed = _approvable(report) if report else [], bool(report and report.verdict == "passed")
        if report and passed:  # what the base fails of a new case or check is no regression for the branch later
            cases += [case for case in report.cases if case.change == "inherited" and (case.new or case.new_checks)]
        breaks = (name for case in cases for name in _breaks(case))
        limits: dict[str, dict[str, float]] = {}
        for gate in sorted(_broken_limits(report)[:_MOST_LIMITS] if report else (), key=_with_room):
            limits.setdefault(gate.rule, {})[gate.kind] = _with_room(gate)
        return cls(
            head,
            Items.of(change.key for change in _loosening(changes)),
            Items.of(breaks),
            bool(report and has_own_decline(report)),
            limits,
            closed=sum(case.closed for case in cases),
            passed=passed,
        )

    def covered_changes(self, changes: Iterable[SuiteChange]) -> set[str]:
        keys = [change.key for change in _loosening(changes)]
        return {key for key, held in zip(keys, self.changes.hold([[key] for key in keys]), strict=True) if held}

    def covers_decline(self, head: str | None) -> bool:
        return self.decline and head is not None and head == self.head

    def covered_limits(self, report: Report, head: str | None) -> list[str]:
        """On the very commit that was listed, a larger step can only be noise, or another choice of cases."""
        held: dict[str, bool] = {}
        for gate in _broken_limits(report):
            most = self.limits.get(gate.rule, {}).get(gate.kind)
            is_held = most is not None and ((head is not None and head == self.head) or (gate.step or 0) <= most)
            held[gate.rule] = held.get(gate.rule, True) and is_held
        return [rule for rule, is_held in held.items() if is_held]

    def covered_regressions(self, report: Report, head: str | None) -> list[str]:
        cases = _approvable(report)
        if self.covers_decline(head):  # another run of the same commit may single out other cases of it
            return list(dict.fromkeys(case.id for case in cases))
        held = self.regressions.hold([_breaks(case) for case in cases])
        uncovered = {case.id for case, is_held in zip(cases, held, strict=True) if not is_held}
        return list(dict.fromkeys(case.id for case in cases if case.id not in uncovered))


def listed_in(listings: Sequence[Listing], cases: Sequence[CaseResult]) -> set[str]:
    """Those of the regressed cases that earlier runs listed. Closed ones go by their number."""
    closed = [case for case in cases if case.closed]
    found = {case.id for case in closed} if len(closed) <= sum(listing.closed for listing in listings) else set()
    for listing in listings:
        held = listing.regressions.hold([_breaks(case) for case in cases])
        found.update(case.id for case, is_held in zip(cases, held, strict=True) if is_held)
    return found


def approved_whole(report: Report, redactor: Redactor) -> Report:
    """For `--approve`, which has no earlier list to go by."""
    return approved(report, BY_OPTION, Listing.of("", report.suite_changes, report), "", redactor)


def approved(report: Report, by: str, covers: Listing, head: str | None, redactor: Redactor) -> Report:
    """Decided again. `head` is the change's own commit."""
    keys = covers.covered_changes(report.suite_changes)
    regressions = covers.covered_regressions(report, head)
    limits = covers.covered_limits(report, head)

    def under_it(run: Run) -> Run:
        changes = [replace(change, approved=change.key in keys) for change in run.suite_changes]
        covered = {"approved_regressions": regressions, "approved_decline": covers.covers_decline(head)}
        policy = replace(run.policy, approved_by=by, approved_limits=limits, **covered)
        return replace(run, suite_changes=changes, policy=policy)

    return build_report(list(map(under_it, runs_of(report))), redactor)
