"""A drill's findings for a terminal or a log: what caught each fault, then each hole and its remedy."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator

from click import style

from evalveto.core.wording import clip, first_few, pluralize
from evalveto.formats.drill import DrillReport, DrillResult, Trial
from evalveto.present.escape import one_line
from evalveto.present.terminal import LOOKS, columns, joined

_LOOKS = {"blocked": LOOKS["passed"], "through": LOOKS["blocked"], "unknown": LOOKS["incomplete"]}  # blocked is good
_WORDS = {"blocked": "blocked", "through": "GOT THROUGH", "unknown": "can't tell"}
_MOST_ROWS, _WIDTH = 6, 110


def drill_view(report: DrillReport) -> str:
    tried = [result for result in report.drills if result.trials]
    opening = f"{one_line(report.suite)}: {report.passing:,} of {pluralize(report.cases, 'answer')} pass."
    paragraphs = [
        [style(opening, bold=True) + " Each drill breaks them one way and asks the gate."] if tried else [],
        _table(tried),
        *(_findings(result) for result in sorted(tried, key=lambda result: result.status != "blocked")),
        _untried([result for result in report.drills if not result.trials]),
        [line for note in report.notes for line in _wrapped(note, "Note: ")],
        _verdict(report, tried),
    ]
    return joined(paragraphs)


def _wrapped(text: str, label: str) -> list[str]:
    lines = textwrap.wrap(one_line(text), _WIDTH - len(label), break_long_words=False, break_on_hyphens=False)
    return [(" " * len(label) if at else label) + line for at, line in enumerate(lines)]


def _first(names: list[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" +{len(names) - most}" if len(names) > most else "")


def _row(title: str, status: str, trials: list[Trial]) -> tuple[str, list[str]]:
    checks = sum((Counter(trial.caught_by) for trial in trials), Counter[str]())
    rules = Counter(rule for trial in trials for rule in trial.rules)
    gate = _WORDS[status] + (f": {_first([rule for rule, _ in rules.most_common()], 1)}" * (status == "blocked"))
    caught = f"{sum(trial.caught for trial in trials):,}/{sum(trial.broken for trial in trials):,}"
    return status, [title, caught, _first([name for name, _ in checks.most_common()], 2) or "–", gate]


def _rows(result: DrillResult) -> Iterator[tuple[str, list[str]]]:
    """Trials get their own rows where they differ."""
    yield _row(f"{_LOOKS[result.status][0]} {result.title}", result.status, result.trials)
    if len(result.trials) > 1 and any(trial.status != "blocked" or trial.blind_count for trial in result.trials):
        trials = sorted(result.trials, key=lambda trial: (trial.status == "blocked", not trial.blind_count))
        for trial in trials[:_MOST_ROWS]:
            yield _row(f"    {clip(trial.variant, 30) or 'the whole answer'}", trial.status, [trial])
        if rest := trials[_MOST_ROWS:]:
            through = sum(trial.status == "through" for trial in rest)
            yield "", [f"    {len(rest):,} more", "", "", f"{through:,} got through" if through else ""]


def _table(tried: list[DrillResult]) -> list[str]:
    if not tried:
        return []
    rows = [row for result in tried for row in _rows(result)]
    header, *lines = columns([["  Drill", "Caught", "By", "Gate"], *(cells for _, cells in rows)], "lrll")

    def painted(line: str, status: str) -> str:
        if status in ("through", "unknown"):
            return style(line, fg=_LOOKS[status][1])
        return line.replace("✔", style("✔", fg="green"), 1) if line.startswith("  ✔") else style(line, dim=True)

    return [style(header, dim=True), *(painted(line, status) for line, (status, _) in zip(lines, rows, strict=True))]


def _findings(result: DrillResult) -> list[str]:
    by_advice: dict[str, list[Trial]] = defaultdict(list)
    for trial in result.trials:
        if trial.status != "blocked" or trial.blind_count:
            by_advice[trial.detail or trial.remedy].append(trial)
    if not by_advice:
        return []
    headline = {"blocked": "was blocked, but not every case noticed", "through": "got through"}
    mark, colour = ("!", "yellow") if result.status == "blocked" else _LOOKS[result.status]
    title = f"{mark} {result.title} {headline.get(result.status, 'could not be decided')}"
    lines = [style(title, fg=colour, bold=True) + style(f"  ({result.name})", dim=True), f"  {result.detail}"]
    for advice, trials in list(by_advice.items())[:_MOST_ROWS]:
        if names := [trial.variant for trial in trials if trial.variant]:
            lines += _wrapped(first_few(names, 12), "  Which:   ")
        if any(trial.blind_count for trial in trials):
            ids = list(dict.fromkeys(case_id for trial in trials for case_id in trial.blind))
            closed = max(trial.blind_count - len(trial.blind) for trial in trials)
            blind = [first_few(ids, 8), pluralize(closed, "closed case") * bool(closed)]
            lines += _wrapped("; ".join(filter(None, blind)), "  Blind:   ")
        lines += _wrapped(advice, "  Why:     " if trials[0].detail else "  Remedy:  ")
    return lines


def _untried(results: list[DrillResult]) -> list[str]:
    if not results:
        return []
    rows = columns([[f"– {result.title}", result.detail] for result in results], "ll")
    title = "Not run" if any(result.status == "skipped" for result in results) else "Not applicable"
    return [style(title, bold=True), *(style(row, dim=True) for row in rows)]


def _verdict(report: DrillReport, tried: list[DrillResult]) -> list[str]:
    statuses = Counter(result.status for result in tried)
    drills = pluralize(len(tried), "drill")
    said = {
        "blocked": f"The gate blocked {statuses['blocked']} of {drills}",
        "through": f"{statuses['through']} of {drills} got through the gate",
        "unknown": "The drill can't tell" + (f": {statuses['blocked']} of {drills} blocked" if tried else ""),
    }
    mark, colour = _LOOKS[report.status]
    doubts = (line for doubt in report.doubts for line in _wrapped(doubt, "  - "))
    return [style(f"{mark} {said[report.status]}", fg=colour, bold=True), *doubts]
