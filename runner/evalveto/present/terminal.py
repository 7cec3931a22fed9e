"""The report for a terminal or a log: the evidence, then the verdict and why."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from click import style

from evalveto.core.wording import first_few, pluralize
from evalveto.formats.policy import OVERALL
from evalveto.formats.record import WholeCase
from evalveto.formats.report import Outcome, Report
from evalveto.formats.results import CaseResult
from evalveto.present import advice, drift, facts, pairwise, traffic
from evalveto.present.escape import one_line
from evalveto.redact.report import HOW_TO_SEE

_MOST = 10


class Explained(NamedTuple):
    """What is shown beyond the report."""

    cases: Sequence[tuple[Report, WholeCase]] = ()  # each with its part of the report
    faults: Sequence[str] = ()
    advice: str = ""


def terminal(report: Report, explained: Explained | None = None) -> str:
    return joined(_paragraphs(report, explained or Explained()))


def first_failures(report: Report, with_old_ones: bool) -> list[tuple[Report, CaseResult]]:
    """The open cases to explain, in order. Old failures count only where they are all that there is to the verdict."""
    found: list[tuple[Report, CaseResult]] = []
    old: list[tuple[Report, CaseResult]] = []
    for part in report.parts:
        cases = {case.id: case for case in part.cases if case.rank < 3 and not case.closed and not case.quarantine}
        blamed = (name for reason in part.reasons for name in reason.cases)
        unjudged = (name for name, case in cases.items() if any(one.outcome == "error" for one in case.preferences))
        new = dict.fromkeys([*part.critical_vetoes, *part.regressed, *blamed, *unjudged])
        found += [(part, cases[name]) for name in new if name in cases]
        old += [(part, case) for case in cases.values() if case.id not in new and case.candidate.status != "passed"]
    return found + old * (with_old_ones or not report.baseline or (not found and report.verdict != "passed"))


def _why(report: Report, case: WholeCase) -> list[str]:
    from evalveto.present.case import why

    return why(report, case, indent=4)


def _paragraphs(report: Report, explained: Explained) -> Iterator[list[str]]:
    unshown = {case.result.id: _why(part, case) for part, case in explained.cases if part is report}
    yield _tags(report)
    yield [one_line(said.replace("`", ""))] if (said := drift.line(report)) else []
    vetoed, regressed = set(report.critical_vetoes), set(report.regressed)
    failing = [
        case
        for case in report.cases
        if case.id in regressed or (case.candidate.status != "passed" and not case.quarantine)
    ]
    yield _cases(unshown, "Critical vetoes", [case for case in failing if case.id in vetoed])
    yield [one_line(said)] if (said := advice.on_vetoes(report)) else []
    yield _cases(unshown, "Regressed", [case for case in failing if case.id in regressed and case.id not in vetoed])
    others = [case for case in failing if case.id not in vetoed and case.id not in regressed]
    lapsed = {name for lapse in facts.lapses(report) for name in lapse.cases}
    yield _cases(unshown, traffic.LAPSES, [case for case in others if case.id in lapsed])
    others = [case for case in others if case.id not in lapsed]
    new = {case.id for case in facts.new_cases(report)}.intersection(case.id for case in others)
    yield _cases(unshown, "New cases that fail", [case for case in others if case.id in new])
    others = [case for case in others if case.id not in new]
    title = "Also failing" if vetoed or regressed or lapsed or new else "Failing"
    yield _cases(unshown, title, others, 3 if report.baseline else _MOST)
    yield _reach(report)
    yield _pairwise(report)
    for part, case in explained.cases:
        if part is not report or case.result.id in unshown:
            yield [f"  {one_line(case.result.id)}" + "  with live retrieval" * (part is not report), *_why(part, case)]
    is_seen = any(case.is_recorded for _, case in explained.cases)
    held, known = facts.excused(report)
    lists = {"Fixed": report.fixed, "Flaky": report.flaky, "In quarantine": held, "Known failures": known}
    lists["Rules skipped"] = list(
        dict.fromkeys(f"{g.rule} ({g.detail})" for g in report.gates if g.status == "skipped")
    )
    yield [
        *(f"{title}: {one_line(first_few(items))}" for title, items in lists.items() if items),
        *(f"Note: {one_line(note)}" for note in facts.notes(report) if note != HOW_TO_SEE or not is_seen),
        *(style(unseen, dim=True) for unseen in [traffic.unseen(report)] if unseen),
        *(style("Warning: ", fg="yellow") + one_line(warning.detail) for warning in drift.other_warnings(report)),
    ]
    if report.run.retrieval:
        from evalveto.present.retrieval import terminal_paragraphs

        yield from terminal_paragraphs(report)
    for fault in explained.faults:
        yield [style("The whole error", bold=True), *(f"  {one_line(line)}" for line in fault.split("\n"))]
    yield [one_line(explained.advice)] if explained.advice else []
    summary = [facts.overview(report), traffic.spending(report), [traffic.second_try(report)]]
    yield [
        marked(report.verdict, f"Evals {facts.headline(report)}"),
        *("  " + one_line(" · ".join(parts).replace("`", "")) for parts in summary if any(parts)),
        *(f"  - {one_line(reason.detail)}" for reason in report.reasons[: 2 * _MOST]),
    ]


def _reach(report: Report) -> list[str]:
    causes = traffic.causes(report)
    lines = [style(said, bold=True)] if (said := traffic.reach(report)) else []
    for cause in causes[:_MOST]:
        ids = f": {first_few(cause.regressed)}" if cause.regressed else ""
        lines.append(f"  {one_line(cause.detail)}  " + style(one_line(f"({cause.tally}{ids})"), dim=True))
    return lines + ([f"  and {len(causes) - _MOST:,} more in the report"] if len(causes) > _MOST else [])


def _pairwise(report: Report) -> list[str]:
    lines = [style(said, bold=True)] if (said := pairwise.summary(report)) else []
    if rows := pairwise.by_tag(report)[:_MOST]:
        header, *body = columns([pairwise.HEADER, *rows], "lrrr")
        lines += [style(header, dim=True), *body]
    if worst := pairwise.worst(report):
        lines += [pairwise.worst_title(report), *columns([[case.id, why] for case, why in worst[:_MOST]], "ll")]
    return lines + ([f"  and {len(worst) - _MOST:,} more in the report"] if len(worst) > _MOST else [])


def _tags(report: Report) -> list[str]:
    if facts.overall(report) is None:
        return []
    names = facts.notable_tags(report) if len(report.tags) > _MOST else list(report.tags)
    gates = facts.tag_gates(report)
    rows = [[*facts.tag_header(report, "Candidate"), ""]]
    for name in (None, *names[:_MOST]):
        rows.append([name or OVERALL, *facts.tag_cells(report, name), facts.broken_limits(gates[name or OVERALL])])
    header, *lines = columns(rows, f"l{'r' * (len(rows[0]) - 2)}l")
    more = len(report.tags) - len(lines) + 1
    return [style(header, dim=True), *lines, *([f"  and {pluralize(more, 'more tag')}"] if more else [])]


def _cases(unshown: dict[str, list[str]], title: str, cases: list[CaseResult], most: int = _MOST) -> list[str]:
    """It takes the cases that it explains out of `unshown`."""
    most = max(most, sum(case.id in unshown for case in cases))
    cases = sorted(cases, key=lambda case: case.id not in unshown)
    lines = [style(f"{title} ({len(cases):,})", bold=True)] if cases else []
    for case in cases[:most]:
        remarks = [
            f"{case.file}:{case.line}" if case.file else "",
            facts.tally(case),
            "inherited" * (case.change == "inherited"),
        ]
        lines.append(f"  {one_line(case.id)}  " + style(one_line(" · ".join(filter(None, remarks))), dim=True))
        if case.id in unshown:
            lines += unshown.pop(case.id)
            continue
        points = facts.causes(case.candidate)[:5]
        points += [facts.parting(case)] if case.divergence else []
        points += [facts.DIAGNOSES[case.diagnosis]] if case.diagnosis else []
        lines += [f"    {one_line(point)}" for point in points]
    return lines + ([f"  and {len(cases) - most:,} more in the report"] if len(cases) > most else [])


LOOKS: dict[Outcome, tuple[str, str]] = {
    "passed": ("✔", "green"),
    "blocked": ("✘", "red"),
    "incomplete": ("?", "yellow"),
}


def marked(outcome: Outcome, text: str) -> str:
    mark, colour = LOOKS[outcome]
    return style(f"{mark} {text}", fg=colour, bold=True)


def joined(paragraphs: Iterable[list[str]]) -> str:
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def columns(rows: Sequence[Sequence[str]], alignment: str) -> list[str]:
    """`alignment` has an l or an r for each column."""
    rows = [[one_line(cell) for cell in row] for row in rows]
    widths = [max((len(row[at]) for row in rows), default=0) for at in range(len(alignment))]
    formats = [f"{'>' if side == 'r' else '<'}{width}" for side, width in zip(alignment, widths, strict=True)]
    return ["  " + "  ".join(map(format, row, formats)).rstrip() for row in rows]
