"""What a retrieval run adds to the comment and the terminal: both verdicts, the diagnoses, the index and rankings."""

from collections.abc import Iterator

from click import style

from evalveto.core.values import as_text
from evalveto.core.wording import clip, first_few_names, pluralize
from evalveto.formats.report import Report
from evalveto.formats.results import CaseResult
from evalveto.metrics.base import show
from evalveto.present import facts
from evalveto.present.escape import code, folded, one_line, prose, table
from evalveto.present.markdown import sections
from evalveto.present.markdown.comment import Setting

_MOST = 10


def _live(report: Report) -> Report | None:
    return report.live or (report if report.run.retrieval == "live" else None)


def _verdicts(report: Report) -> list[str]:
    if report.live is None:
        return []
    own = report.verdicts.get("frozen", report.verdict)
    lines = []
    for name, verdict, run in (("Frozen chunks", own, report), ("Live search", report.live.verdict, report.live)):
        tallies = (
            [pluralize(len(run.critical_vetoes), "critical veto", "critical vetoes")] if run.critical_vetoes else []
        )
        tallies += [pluralize(len(run.regressed), "regression")] if run.regressed else []
        lines.append(f"{name}: {verdict}" + (f" ({', '.join(tallies)})" if tallies else ""))
    return lines


def _findings(report: Report) -> Iterator[tuple[str, list[CaseResult], bool]]:
    """A title, its cases, and whether they still need explaining: the frozen run's are explained elsewhere."""
    if (live := report.live) is None:
        return
    at_fault = dict.fromkeys([*live.critical_vetoes, *live.regressed, *(i for r in live.reasons for i in r.cases)])
    cases = {case.id: case for case in live.cases if case.id in at_fault and not case.closed}
    ordered = [cases[case_id] for case_id in at_fault if case_id in cases]
    groups = [
        (f"Diagnosis: search, {facts.DIAGNOSES['search']}", [c for c in ordered if c.diagnosis == "search"], True),
        (
            f"Diagnosis: generation, {facts.DIAGNOSES['generation']}",
            [case for case in report.cases if case.diagnosis == "generation" and not case.closed],
            False,
        ),
        ("Failing with live search", [case for case in ordered if case.diagnosis is None], True),
    ]
    yield from (group for group in groups if group[1])


def _points(case: CaseResult) -> list[str]:
    """Why it failed, and what search gave each side."""
    points = facts.causes(case.candidate)[:3]
    now, then = (side.attempts[0].chunks if side else None for side in (case.candidate, case.baseline))
    found = [
        f"{name} {first_few_names(chunk.id for chunk in chunks) or 'nothing'}"
        for name, chunks in {"retrieved": now, "the baseline retrieved": then}.items()
        if chunks is not None
    ]
    if now and then:
        if [chunk.id for chunk in now] == [chunk.id for chunk in then]:
            found = [f"{found[0]}, as the baseline did"]
        digests = {chunk.id: chunk.text_digest for chunk in then}
        known = (chunk for chunk in now if chunk.text_digest and digests.get(chunk.id))
        if changed := [chunk.id for chunk in known if chunk.text_digest != digests[chunk.id]]:
            found.append(f"the text of {first_few_names(changed)} has changed")
    return points + (["; ".join(found)] if found else [])


def _indexes(live: Report) -> Iterator[tuple[str, str]]:
    for side, entries in live.run.retrieval_versions.items():
        for entry in entries[:3]:
            yield f"Index of the {side}", clip(" · ".join(f"{key} {as_text(v)}" for key, v in entry.items()), 300)


def _rankings(live: Report) -> list[list[str]]:
    """The measure, its value on each side, and its limits."""
    sides = [version.metrics.get("ranking", {}) for version in (live.baseline, live.candidate) if version]
    rows = []
    for name in sides[-1]:
        limits = ", ".join(f"{facts.limit_wording(gate)}: {gate.status}" for gate in live.gates if gate.rule == name)
        rows.append([name, *(show(side.get(name), "rate") for side in sides), limits])
    return rows


def markdown_sections(report: Report, setting: Setting, explained: int, ids: int) -> Iterator[str]:
    if (live := _live(report)) is None:
        return
    yield " · ".join(f"**{line}**" for line in _verdicts(report))
    for title, cases, explain in _findings(report):
        lines, told = [f"**{title}**"], min(5, explained) if explain else 0
        name = setting.live_name if explain else setting.name
        for case in cases[:told]:
            lines += [f"- {name(case.id)}", *(f"  - {prose(point)}" for point in _points(case))]
        if rest := [case.id for case in cases[told:]]:
            lines.append(f"- {'Also ' if told else ''}{sections.id_list(rest, min(ids, 100), name)}")
        yield "\n".join(lines)
    parts = ["\n".join(f"- {prose(title)}: {code(text)}" for title, text in _indexes(live))]
    if report.live and (rows := _rankings(live)):  # a live report's own metrics already show them
        header = ["", *(["Baseline"] if live.baseline else []), setting.side_name, "Gate"]
        parts.append(table(header, f"l{'r' * (len(header) - 2)}l", ([code(name), *rest] for name, *rest in rows)))
    parts += [f"Note: {prose(note)}" for note in live.run.notes if note not in report.run.notes]
    yield folded("Live search: index and ranking", "\n\n".join(filter(None, parts))) if explained else ""


def terminal_paragraphs(report: Report) -> Iterator[list[str]]:
    if (live := _live(report)) is None:
        return
    measures = [f"  {name:<13}{' → '.join(values)}  {limits}".rstrip() for name, *values, limits in _rankings(live)]
    measures += [one_line(f"  {title}: {text}") for title, text in _indexes(live)]
    measures += [one_line(f"  Note: {note}") for note in live.run.notes if note not in report.run.notes]
    yield [style("Live search", bold=True), *measures] if measures else []
    for title, cases, explain in _findings(report):
        lines = [style(title, bold=True)]
        for case in cases[:_MOST]:
            lines += [f"  {one_line(case.id)}", *(f"    {one_line(point)}" for point in _points(case) if explain)]
        yield lines + ([f"  and {len(cases) - _MOST:,} more in the report"] if len(cases) > _MOST else [])
    yield [" · ".join(_verdicts(report))] if report.live else []
