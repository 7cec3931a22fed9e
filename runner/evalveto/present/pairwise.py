"""What the views say of the pairwise judge's verdicts, as plain text."""

from collections import defaultdict

from evalveto.core.wording import pluralize, unmarked
from evalveto.decide.pairwise import reference
from evalveto.formats.report import Report
from evalveto.formats.results import Attempt, CaseResult
from evalveto.redact.free_text import WITHHELD

HEADER = ["Tag", "Better", "Worse", "Tied"]


def _groups(report: Report) -> list[list[str]]:
    return [result.better, result.worse, result.tied] if (result := report.pairwise) else []


def summary(report: Report) -> str:
    """Our own words and numbers only."""
    if not any(groups := _groups(report)):
        return ""
    better, worse, tied = map(len, groups)
    judged = pluralize(better + worse + tied, "changed answer")
    split = report.pairwise and report.pairwise.split
    why = f" ({split:,} because its two orders disagreed)" if split else ""
    return f"The judge compared {judged}: {better:,} better, {worse:,} worse, {tied:,} tied{why}."


def by_tag(report: Report) -> list[list[str]]:
    """Rows under `HEADER`, the worst first."""
    columns = {name: column for column, names in enumerate(_groups(report)) for name in names}
    counts: dict[str, list[int]] = defaultdict(lambda: [0, 0, 0])
    for case in report.cases if columns else ():
        for tag in set(case.tags) if case.id in columns else ():
            counts[tag][columns[case.id]] += 1
    in_order = sorted(counts.items(), key=lambda entry: (entry[1][0] - entry[1][1], entry[0]))
    return [[tag, *(f"{count:,}" for count in its)] for tag, its in in_order]


def worst(report: Report) -> list[tuple[CaseResult, str]]:
    """Each with the judge's reason, unless that is withheld."""
    if not (report.pairwise and report.pairwise.worse):
        return []
    cases = {case.id: case for case in report.cases if case.baseline and _first_loss(case) is not None}
    found = (cases[name] for name in report.pairwise.worse if name in cases)
    reasons = ((case, case.preferences[_first_loss(case) or 0].reason) for case in found)
    return [(case, "" if unmarked(reason) == WITHHELD else reason) for case, reason in reasons]


def worst_title(report: Report) -> str:
    return "Worse" + " (to the judge, the first answer is the older one)" * report.run.whole_answers + ":"


def _first_loss(case: CaseResult) -> int | None:
    return next(
        (at for at, one in enumerate(case.preferences[: len(case.candidate.runs)]) if one.outcome == "worse"), None
    )


def losing_pair(case: CaseResult) -> tuple[Attempt, Attempt]:
    at, older = _first_loss(case) or 0, reference(case)[1].runs
    return older[min(at, len(older) - 1)], case.candidate.runs[at]
