"""The report for a terminal or a log: the evidence, then the verdict and why."""

from collections.abc import Iterable, Iterator, Sequence

from click import style

from evalveto.core.wording import first_few, pluralize
from evalveto.formats.report import Outcome, Report
from evalveto.formats.results import CaseResult
from evalveto.metrics.base import show
from evalveto.present import facts, pairwise, traffic
from evalveto.present.escape import one_line

_MOST = 10


def terminal(report: Report) -> str:
    return joined(_paragraphs(report))


def _paragraphs(report: Report) -> Iterator[list[str]]:
    yield _tags(report)
    vetoed, regressed = set(report.critical_vetoes), set(report.regressed)
    failing = [
        case
        for case in report.cases
        if case.id in regressed or (case.candidate.status != "passed" and not case.quarantine)
    ]
    yield _cases("Critical vetoes", [case for case in failing if case.id in vetoed])
    yield [one_line(advice)] if (advice := facts.veto_advice(report)) else []
    yield _cases("Regressed", [case for case in failing if case.id in regressed and case.id not in vetoed])
    others = [case for case in failing if case.id not in vetoed and case.id not in regressed]
    lapsed = {name for lapse in facts.lapses(report) for name in lapse.cases}
    yield _cases(traffic.LAPSES, [case for case in others if case.id in lapsed])
    others = [case for case in others if case.id not in lapsed]
    yield _cases(
        "Also failing" if vetoed or regressed or lapsed else "Failing", others, 3 if report.baseline else _MOST
    )
    yield _reach(report)
    yield _pairwise(report)
    held, known = facts.excused(report)
    lists = {"Fixed": report.fixed, "Flaky": report.flaky, "In quarantine": held, "Known failures": known}
    lists["Rules skipped"] = list(
        dict.fromkeys(f"{g.rule} ({g.detail})" for g in report.gates if g.status == "skipped")
    )
    yield [
        *(f"{title}: {one_line(first_few(items))}" for title, items in lists.items() if items),
        *(f"Note: {one_line(note)}" for note in facts.notes(report)),
        *(style(unseen, dim=True) for unseen in [traffic.unseen(report)] if unseen),
        *(style("Warning: ", fg="yellow") + one_line(warning.detail) for warning in report.warnings),
    ]
    if report.run.retrieval:
        from evalveto.present.retrieval import terminal_paragraphs

        yield from terminal_paragraphs(report)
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
    if (total := facts.overall(report)) is None:
        return []
    names = facts.notable_tags(report) if len(report.tags) > _MOST else list(report.tags)
    gates = facts.tag_gates(report)
    rows = [["Tag", "Cases", "Baseline", "Candidate", "Δ", ""]]
    for name, tag in [("overall", total), *((name, report.tags[name]) for name in names[:_MOST])]:
        rates = [show(tag.baseline, "rate"), show(tag.candidate, "rate"), facts.delta(report, name, tag)]
        rows.append([name, f"{tag.cases:,}", *rates, facts.broken_limits(gates[name])])
    if not report.baseline:
        rows = [[row[0], row[1], row[3], row[5]] for row in rows]
    header, *lines = columns(rows, "lrrrrl" if report.baseline else "lrrl")
    more = len(report.tags) - len(lines) + 1
    return [style(header, dim=True), *lines, *([f"  and {pluralize(more, 'more tag')}"] if more else [])]


def _cases(title: str, cases: list[CaseResult], most: int = _MOST) -> list[str]:
    lines = [style(f"{title} ({len(cases):,})", bold=True)] if cases else []
    for case in cases[:most]:
        remarks = [
            f"{case.file}:{case.line}" if case.file else "",
            facts.tally(case),
            "inherited" * (case.change == "inherited"),
        ]
        lines.append(f"  {one_line(case.id)}  " + style(one_line(" · ".join(filter(None, remarks))), dim=True))
        points = facts.causes(case.candidate)[:5]
        points += [f"the calls first part {case.divergence}"] if case.divergence else []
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
