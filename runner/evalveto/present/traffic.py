"""What the views say of the app's requests to its model, as plain text."""

from collections.abc import Iterator
from typing import NamedTuple

from evalveto.core.wording import pluralize
from evalveto.formats.report import BaseResult, Report, Version
from evalveto.metrics.base import show_amount

LAPSES = "Lapses of the model, which this change didn't cause"
_SAME_REQUESTS = "the same requests, but other tool calls or another answer"


class Cause(NamedTuple):
    """One way in which the change reached cases, and what became of them."""

    detail: str
    tally: str  # it ends where the ids can follow
    regressed: list[str]


def _was_seen(report: Report) -> bool:
    use = report.run.model_calls
    return bool(use.made or use.reused) or any(isinstance(case.reached, bool) for case in report.cases)


def unseen(report: Report) -> str:
    by_record = report.baseline and report.baseline.source == "record"  # then no reach is known, whatever was seen
    if not report.cases or report.run.replay or by_record or any(map(_was_seen, report.parts)):
        return ""
    return "No request to a model was seen, so no reply was shared and any case may have been reached."


def reach(report: Report) -> str:
    """Our own words and numbers only."""
    counted = [case for case in report.cases if not case.quarantine]  # as in the report's total
    known = [case.reached for case in counted if isinstance(case.reached, bool)]
    if not known:
        return ""
    cases = pluralize(len(known), "case")
    if any(known):
        said = f"The change reached {sum(known):,} of {cases}."
        changed = sum(case.answer_changed for case in counted)
        if changed and not report.pairwise:
            said += f" The answer changed in {changed:,} of them."
    else:
        said = f"The change reached none of {cases}: the requests, tool calls and answers are as before."
    if unknown := len(counted) - len(known):
        said += f" In {unknown:,} more, the requests couldn't be compared."
    if excused := sum(bool(case.reached and case.quarantine) for case in report.cases):
        said += f" Beside those, it reached {pluralize(excused, 'case')} known to fail or in quarantine."
    return said


def causes(report: Report) -> list[Cause]:
    """Those with the most regressions first."""
    groups = [(change.detail, set(change.cases)) for change in report.request_changes]
    if others := {case.id for case in report.cases if case.reached}.difference(*(ids for _, ids in groups)):
        groups.append((_SAME_REQUESTS, others))
    groups.sort(key=lambda group: (-len(group[1].intersection(report.regressed)), -len(group[1]), sorted(group[1])))
    found = []
    for at, (detail, ids) in enumerate(groups):
        cases = pluralize(len(ids), "case")
        if at and ids == groups[at - 1][1]:
            found.append(Cause(detail, f"the same {cases if len(ids) > 1 else 'case'}", []))
            continue
        regressed = [name for name in report.regressed if name in ids]
        outcomes = {"fixed": len(ids.intersection(report.fixed)), "regressed": len(regressed)}
        found.append(
            Cause(detail, ", ".join([cases, *(f"{n:,} {how}" for how, n in outcomes.items() if n)]), regressed)
        )
    return found


def spending(report: Report) -> list[str]:
    """The parts of one line. With `--retrieval both`, the two runs are added up."""
    return list(_spending(report)) if any(map(_was_seen, report.parts)) else []


def _spending(report: Report) -> Iterator[str]:
    uses = [part.run.model_calls for part in report.parts]
    made, reused, tokens, unpriced, cost, judge_cost = (
        sum(getattr(use, name) for use in uses)
        for name in ("made", "reused", "tokens", "unpriced", "cost", "judge_cost")
    )
    yield f"{pluralize(made, 'model call')} made, {reused:,} reused"
    if tokens or not unpriced:
        yield pluralize(tokens, "token")
    judges = f", {_money(report, judge_cost)} of it on the judge" if judge_cost else ""
    without = f"{pluralize(unpriced, 'reply', 'replies')} without a price"
    if unpriced and not cost:
        yield f"cost unknown ({without})"
    else:
        yield f"{'at least ' * bool(unpriced)}{_money(report, cost)} spent{judges}{f' ({without})' * bool(unpriced)}"
    before, after = _cost_of_a_case(report, report.base or report.baseline), _cost_of_a_case(report, report.candidate)
    if before and after is not None and (change := round(100 * (after / before - 1))):
        percent = f"{change:+,}%".replace("-", "−")
        yield f"{_money(report, before)} → {_money(report, after)} a case ({percent})"
    elif after and before == 0:
        yield f"{_money(report, 0)} → {_money(report, after)} a case"
    elif after:
        yield f"{_money(report, after)} a case{', as before' if before else ''}"


def _cost_of_a_case(report: Report, side: Version | BaseResult | None) -> float | None:
    """For one attempt, and whether or not its replies were shared."""
    if side is None or side.metrics.get("cost") is None or not side.metrics.get("total") or not report.cases:
        return None
    attempts = max(len(case.candidate.attempts) for case in report.cases)
    return float(side.metrics["cost"] / side.metrics["total"] / attempts)


def _money(report: Report, amount: float) -> str:
    """A suite's prices have no unit."""
    number = show_amount(amount)
    return number if report.policy.prices else f"`${number}`"


def second_try(report: Report) -> str:
    if (tries := report.run.tries) < 2:
        return ""
    which = "a second try" if tries == 2 else f"try {tries:,}"
    luck = " A pass after a block may be luck." if report.verdict == "passed" else ""
    return f"This is {which}: the same code was run before.{luck}"
