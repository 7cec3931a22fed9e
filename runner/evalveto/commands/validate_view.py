"""What `validate` prints."""

from collections.abc import Iterator

from click import style

from evalveto.core.wording import count
from evalveto.formats.report import SuiteChange
from evalveto.present.console import columns
from evalveto.present.escape import one_line
from evalveto.privacy.redactor import Redactor
from evalveto.redact.text import short_text
from evalveto.suite.health import coverage, spread
from evalveto.suite.model import Suite

_MOST_GROUPS = 8
_BAR = 20


def spread_lines(suite: Suite, redactor: Redactor) -> Iterator[str]:
    size = len(suite.located)
    sections = {title: groups for title, groups in spread(suite).items() if groups}
    rows = [
        [short_text(name, redactor, 40), f"{cases:,}", f"{cases / size:.0%}", "█" * max(1, round(_BAR * cases / size))]
        for groups in sections.values()
        for name, cases in _ends(groups)
    ]
    lines = iter(columns(rows, "lrrl"))
    for title, groups in sections.items():
        left_out = len(groups) - len(_ends(groups))
        yield style(one_line(title), bold=True) + style(f" ({left_out:,} more not shown)" * bool(left_out), dim=True)
        yield from (next(lines) for _ in _ends(groups))
    yield from _coverage_lines(suite)
    yield ""


def _coverage_lines(suite: Suite) -> Iterator[str]:
    rows = [
        [name, what, count(cases, "case"), f"{critical:,} critical" if critical else "no critical case" * bool(cases)]
        for what, name, cases, critical in coverage(suite)
    ]
    if rows:
        yield style("Requirements and risks", bold=True)
        yield from columns(rows, "llrl")


def _ends(groups: list[tuple[str, int]]) -> list[tuple[str, int]]:
    """The largest and the smallest: a thin group is what a reader looks for."""
    return groups if len(groups) <= _MOST_GROUPS + 2 else groups[: _MOST_GROUPS - 3] + groups[-3:]


def change_lines(changes: list[SuiteChange], ref: str, redactor: Redactor) -> Iterator[str]:
    ref = one_line(redactor.text(ref))
    for loosens, title, mark in ((True, "May loosen the gate", style("!", fg="red")), (False, "Free", "+")):
        if listed := [change for change in changes if change.loosens == loosens]:
            yield style(f"{title} ({len(listed):,})", bold=True)
            for change in listed:
                yield f"  {mark} {one_line(short_text(change.detail, redactor))} {style(f'[{change.kind}]', dim=True)}"
    if loosening := sum(change.loosens for change in changes):
        yield f"A pull request into {ref} needs approval for {count(loosening, 'change')} to the suite."
    else:
        yield f"Nothing loosens the suite of {ref}."
    yield ""
