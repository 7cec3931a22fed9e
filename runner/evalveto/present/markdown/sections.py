"""The comment's tables, and the folded sections at its end."""

from collections.abc import Iterator, Sequence

from evalveto.core.values import as_text
from evalveto.core.wording import pluralize
from evalveto.formats.config import ABSOLUTE
from evalveto.formats.policy import OVERALL
from evalveto.formats.report import Gate, Report, Unit, Version
from evalveto.metrics.base import show, show_delta
from evalveto.present import facts
from evalveto.present.escape import Naming, code, folded, prose, table

_MARKS = {
    "passed": "✅",
    "failed": "❌",
    "warned": "⚠️",
    "excused": "⚠️",
    "approved": "☑️",
    "skipped": "⏭️",
    "unknown": "❔",
}
_METRICS: dict[str, tuple[str, Unit]] = {
    "execution_rate": ("Execution rate", "rate"),
    "schema_validity": ("Schema validity", "rate"),
    "judge_score": ("Judge score", "score"),
    "latency_p50_ms": ("Latency p50", "ms"),
    "latency_p95_ms": ("Latency p95", "ms"),
    "latency_first_token_p50_ms": ("First token p50", "ms"),
    "latency_first_token_p95_ms": ("First token p95", "ms"),
    "input_tokens": ("Input tokens", "count"),
    "output_tokens": ("Output tokens", "count"),
    "total_tokens": ("Tokens", "count"),
    "cost": ("Cost", "money"),
}


def id_list(ids: Sequence[str], most: int, name: Naming) -> str:
    listed = ", ".join(map(name, ids[:most]))
    return listed if len(ids) <= most else f"{listed}{' and ' if listed else ''}{len(ids) - most:,} more in the report"


def _lines(lines: list[str], most: int) -> str:
    return "\n".join(lines[:most] + ([f"- and {len(lines) - most:,} more"] if len(lines) > most else []))


def _gate_cell(gates: list[Gate], has_dropped: bool) -> str:
    """A tick would call a drop harmless, though its cases may be the very ones that block."""
    if broken := [gate for gate in gates if gate.status != "passed"]:
        return ", ".join(f"{_MARKS[gate.status]} {facts.limit_wording(gate)}" for gate in broken)
    if gates and has_dropped:
        return f"⚠️ dropped, within its limit{'s' * (len(gates) > 1)}"
    return "✅" * bool(gates)


def tag_table(report: Report, names: list[str], side_name: str, most: int, overall: bool = False) -> str:
    gates = facts.tag_gates(report)
    entries: list[str | None] = [*[None] * bool(overall and facts.overall(report)), *names[:most]]
    if not entries:
        return ""
    is_gated = any(gates[name or OVERALL] for name in entries)
    header = facts.tag_header(report, side_name)
    rows = (
        [
            code(name) if name else "**all**",
            *facts.tag_cells(report, name),
            *[_gate_cell(gates[name or OVERALL], facts.has_dropped(report, name))] * is_gated,
        ]
        for name in entries
    )
    text = table(header + ["Gate"] * is_gated, f"l{'r' * (len(header) - 1)}{'l' * is_gated}", rows)
    return text + (f"\n\n{pluralize(len(names) - most, 'more tag')} in the report." if len(names) > most else "")


def folded_sections(report: Report, side_name: str, most: int, naming: Naming) -> Iterator[str]:
    yield _review(report, most, naming)
    statuses = [gate.status for gate in report.gates]
    tally = ", ".join(f"{statuses.count(status)} {status}" for status in _MARKS if status in statuses)
    yield folded(f"All gates: {tally}", _gates(report.gates[:most]))
    notable = set(facts.notable_tags(report))
    others = [name for name in report.tags if name not in notable]
    yield folded(
        pluralize(len(others), "unchanged tag" if report.baseline else "other tag"),
        tag_table(report, others, side_name, most),
    )
    yield _other_cases(report, most, naming)
    if report.cases:
        yield folded("Latency, tokens and other metrics", _metrics(report, side_name, most))
    yield folded("Versions", _lines(list(_versions(report)), most) if most else "")
    free = [f"- {code(change.kind)}: {prose(change.detail)}" for change in report.suite_changes if not change.loosens]
    yield folded(pluralize(len(free), "harmless suite change"), _lines(free, most))


def _gates(gates: list[Gate]) -> str:
    def outcome(gate: Gate) -> str:
        if gate.value is None:
            return f"{gate.status}: {prose(gate.detail)}"
        return show(gate.value, gate.unit) if gate.kind in ABSOLUTE else show_delta(gate.value, gate.unit)

    rows = [[_MARKS[gate.status], code(gate.rule), facts.limit_wording(gate), outcome(gate)] for gate in gates]
    return table(["", "Rule", "Limit", "Result"], "llll", rows) if rows else ""


def _review(report: Report, most: int, naming: Naming) -> str:
    lines = [
        f"- {naming(case.id)} · {code(check.name)}: {prose(check.detail)}"
        for case in report.cases
        for check in case.candidate.attempts[0].checks
        if check.needs_review or (check.advisory and check.status in ("failed", "error"))
    ]
    return folded(
        f"Needs review: {pluralize(len(lines), 'borderline or advisory result')}", _lines(lines, min(most, 30))
    )


def _other_cases(report: Report, most: int, naming: Naming) -> str:
    quarantined, known = facts.excused(report)
    groups = {
        "fixed": report.fixed,
        "flaky": report.flaky,
        "inherited": report.inherited,
        "fixed earlier": report.base.drift.fixed if report.base else [],
        "in quarantine": quarantined,
        "known to fail": known,
    }
    cases = {case.id: case for case in report.cases if case.change or case.quarantine}
    parts = []
    for name, ids in groups.items():
        lines = []
        for case in (cases[case_id] for case_id in ids[:most] if case_id in cases):
            held = case.quarantine
            until = f"; until {held.until}" if held and held.until else ""
            remark = f"{case.candidate.status}{until}: {held.reason}" if held else facts.tally(case)
            lines.append(f"- {naming(case.id)}: {prose(remark)}" if remark else "")
        more = f"\n- and {len(ids) - len(lines):,} more" if len(ids) > len(lines) else ""
        body = "\n".join(lines) + more if lines and all(lines) else id_list(ids, most, naming)
        parts += [f"**{name.capitalize()}**\n\n{body}"] if ids else []
    return folded(", ".join(f"{len(ids):,} {name}" for name, ids in groups.items() if ids), "\n\n".join(parts))


def _metrics(report: Report, side_name: str, most: int) -> str:
    older = facts.older_sides(report)
    sides = [*older.values(), report.candidate.metrics]
    entries = [(title, unit, [side.get(name) for side in sides]) for name, (title, unit) in _METRICS.items()]
    for k in list(sides[-1].get("pass_hat_k", {}))[1:]:
        entries.append(
            (f"Passes {prose(k)} times in a row", "rate", [side.get("pass_hat_k", {}).get(k) for side in sides])
        )
    for name in sides[-1].get("counters", {}):
        entries.append((code(name), "count", [side.get("counters", {}).get(name) for side in sides]))
    for name in sides[-1].get("ranking", {}):
        entries.append((code(name), "rate", [side.get("ranking", {}).get(name) for side in sides]))
    for name in sides[-1].get("labels", {}):
        scores = [side.get("labels", {}).get(name, {}).get("macro_f1") for side in sides]
        entries.append((f"Macro F1 of {code(name)}", "rate", scores))
    rows = [
        [title, *(show(v, unit) for v in values)] for title, unit, values in entries if values != [None] * len(values)
    ]
    header = ["", *older, side_name]
    return table(header, "l" + "r" * len(sides), rows[:most]) if rows and most else ""


def _versions(report: Report) -> Iterator[str]:
    def app(title: str, version: Version) -> str:
        parts = [code(version.commit or "no commit"), *map(code, version.models[:3])]
        parts += [code(as_text(version.parameters)[:200])] if version.parameters else []
        parts += [code(f"{name} {digest[:8]}") for name, digest in list(version.prompts.items())[:5]]
        return f"- {title}: {' · '.join(parts)}"

    run = report.run
    yield app("Candidate", report.candidate)
    if report.baseline:
        yield app("Baseline", report.baseline)
    if report.base:
        yield f"- Base: {code(run.base_commit or '')}"
    for judge in run.judges:
        model = code(judge.model or "own code")
        yield f"- Judge of {code(judge.check)}: {model} · rubric {code(judge.rubric_digest[:8])}"
    digests = " · ".join(
        f"{name} {code(run.digests[name][:8])}" for name in ("cases", "config", "schemas") if name in run.digests
    )
    yield f"- Suite: {code(run.suite)} · {digests}"
    reused = "".join(f", {number:,} {prose(what)} reused" for what, number in run.reused.items())
    spent = f"{pluralize(run.calls, 'call')}, {pluralize(run.retries, 'retry', 'retries')}{reused}"
    yield f"- evalveto {code(run.evalveto)}: {spent}, {run.seconds:,.1f} s"
