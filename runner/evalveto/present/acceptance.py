"""What an acceptance changes: for the terminal, and for the pull request that proposes it."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from msgspec import ValidationError

from evalveto.core.rules import DECLINE, PAIRWISE
from evalveto.core.wording import clip, first_few
from evalveto.formats.accepted import Accepted
from evalveto.formats.config import ABSOLUTE
from evalveto.formats.report import Report
from evalveto.metrics.base import show
from evalveto.present import facts, traffic
from evalveto.present.escape import code, prose, table
from evalveto.present.history.tables import measures
from evalveto.present.markdown import sections
from evalveto.present.markdown.comment import COMMENT_BYTES
from evalveto.run.acceptance import failing_now
from evalveto.run.history import Entry, Point, measured

_MOST_LINES = 20


def differences(last: Accepted, new: Accepted) -> Iterator[str]:
    if changed := [name for name, value in new.digests.items() if last.digests.get(name, value) != value]:
        yield f"Changed since `{last.commit[:7]}`: {', '.join(changed).replace('_', ' ')}"
    for name, score in new.metrics.items():
        if name.endswith("_score") and isinstance(old := last.metrics.get(name), int | float) and old != score:
            yield f"`{name}`: {show(old, 'score')} → {show(score, 'score')}"
    for whose, models in new.models.items():
        if (before := last.models.get(whose, models)) != models:
            yield f"The {whose}'s model: {first_few(before) or 'none'} → {first_few(models) or 'none'}"


def proposal(
    report: Report,
    last: Accepted | None,
    new: Accepted,
    held: Container[str],
    cautions: Sequence[str],
    label: str,
    artifact_url: str | None,
    redact: Callable[[str], str],
) -> str:
    """The description of the pull request that moves the baseline. `held` is from `held_regressions`."""
    old = f"{code(last.commit[:7])}{f', accepted on {last.date},' if last.date else ''}" if last else ""
    moves = f"moves from {old} to {code(new.commit[:7])}" if last else f"becomes {code(new.commit[:7])}"
    opening = [
        f"The accepted baseline of {code(report.run.name or report.run.suite)} {moves}. To approve that, add the label "
        f"{code(label)}, and merge once the check has passed. What fails now then no longer counts as a regression.",
        *(f"⚠️ {prose(caution)}" for caution in cautions[:_MOST_LINES]),
    ]
    told = [*(differences(last, new) if last else ()), *facts.notes(report)]
    closing = [
        _measures(report, last, new),
        sections.tag_table(report, facts.notable_tags(report), "Now", _MOST_LINES),
        "\n".join(f"- {prose(clip(redact(line), 1000))}" for line in told[:_MOST_LINES]),
        " · ".join(map(prose, traffic.spending(report))),
        f"[The full report]({artifact_url})" if artifact_url else "",
    ]
    for most in (4000, 1000, 200, 20, 0):
        text = "\n\n".join(filter(None, [*opening, *_cases(report, last, held, most), *closing])) + "\n"
        if len(text.encode()) <= COMMENT_BYTES:
            return text
    return f"{opening[0]}\n\nWhat changed is in the report.\n"


def _cases(report: Report, last: Accepted | None, held: Container[str], most: int) -> Iterator[str]:
    regressed = list(dict.fromkeys(name for part in report.parts for name in part.regressed))
    fixed = list(dict.fromkeys(name for part in report.parts for name in part.fixed))
    undone = [name for name in failing_now(report, held) if name not in regressed]
    if report.baseline:
        by_record = report.baseline.source == "record"  # which can show no fix
        counts = f"{len(regressed):,} regressed" + f", {len(fixed):,} fixed" * (not by_record)
        counts += f", {len(undone):,} more that the branch is red for" * bool(undone)
        against = "the results that were recorded for" if by_record else "a new run of"
        yield f"## {counts}\n\nBeside {against} the accepted commit."
    by_id = {case.id: case for part in reversed(report.parts) for case in part.cases if case.change == "regressed"}
    lines = [
        f"- {code(name)} · {prose(clip(next(iter(facts.causes(by_id[name].candidate)), 'failed'), 300))}"
        for name in regressed[: min(most, _MOST_LINES)]
    ]
    lines += [f"- Also {sections.id_list(rest, most, code)}"] if (rest := regressed[len(lines) :]) else []
    yield "\n".join(["**Regressed**", *lines]) if lines else ""
    declines = (
        one for part in report.parts for one in (*part.reasons, *part.warnings) if one.rule in (DECLINE, PAIRWISE)
    )
    yield from dict.fromkeys(f"⚠️ {prose(decline.detail)}" for decline in declines if report.baseline)
    limits = (gate for part in report.parts for gate in part.gates if gate.kind not in ABSOLUTE)
    yield from dict.fromkeys(f"⚠️ {prose(gate.detail)}" for gate in limits if gate.status == "failed" and most)
    listed, before = {*regressed, *undone}, set(last.failing if last else ())
    failing = [name for name in failing_now(report) if name not in listed]
    # New cases, noise, and what the old commit fails today too.
    also = "Also failing, and not listed as failing at the last acceptance" if last else "Failing"
    for title, ids in (
        ("Regressions that keep the branch red, and that merging this settles", undone),
        (also, [name for name in failing if name not in before]),
        ("Failing as at the last acceptance, though a fix may have come and gone", [n for n in failing if n in before]),
        ("Fixed", fixed),
    ):
        yield f"**{title}** ({len(ids):,}): {sections.id_list(ids, most, code)}" if ids else ""


def _measures(report: Report, last: Accepted | None, new: Accepted) -> str:
    blank = Point(time=datetime.now(UTC), outcome="accepted")
    points: dict[str, Point] = {}
    for title, metrics in (
        ("Last accepted", last and (last.metrics or (report.baseline and report.baseline.metrics))),
        ("Now", new.metrics),
    ):
        with suppress(ValidationError):  # a file may be written by hand
            points |= {title: measured(blank, metrics, {})} if metrics else {}
    shown = measures([Entry(point, []) for point in points.values()])
    rows = ([one.title, *(show(one.of(point), one.unit) for point in points.values())] for one in shown)
    return table(["", *points], "l" + "r" * len(points), rows)
