"""What the views for a terminal are built from: aligned columns, and the line that says how something ended."""

from collections.abc import Iterable, Sequence

from click import style

from evalveto.formats.report import Outcome
from evalveto.present.escape import one_line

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
