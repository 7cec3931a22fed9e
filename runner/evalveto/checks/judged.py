"""A check that a judge grades, from a rubric."""

from pathlib import Path
from typing import Any

from evalveto.checks.base import Check, Context, Finding, Settings, Surroundings
from evalveto.core.errors import nearest
from evalveto.core.files import read_text
from evalveto.formats.case import Case
from evalveto.formats.judge import CALIBRATION_FOLDER, Material, Rubric

# Each shipped rubric, and the evidence that it is written for.
SHIPPED: dict[str, list[Material]] = {
    "groundedness": ["input", "chunks"],
    "correctness": ["input", "expected"],
    "relevance": ["input"],
}
_DEEPEST = 18  # the parser drops what is nested further, and the judge would still read it


def rubric_text(path: str, folder: Path) -> str:
    """Raises ValueError where there is no such rubric."""
    file = Path(__file__).with_name("rubrics") / f"{path}.md" if path in SHIPPED else folder / path
    if not file.is_file():
        known = [*SHIPPED, *(str(Path(path).with_name(other.name)) for other in file.parent.glob("*.md") if path)]
        raise ValueError(f"there is no rubric {path} beside the config{nearest(path, known)}")
    return read_text(file)


def rubric_content(text: str) -> list[str]:
    """Its blocks, whatever their wrapping, indentation and bullets. Raises ValueError for one that says nothing."""
    from markdown_it import MarkdownIt

    # A link definition would leave no token, and the judge reads it like any other line.
    tokens = MarkdownIt("commonmark").disable("reference").parse(text)
    if any(token.level > _DEEPEST for token in tokens):
        raise ValueError("its lists or quotes are nested too deeply")
    blocks, opened = [], ""
    for token in tokens:
        if token.nesting > 0:
            opened += f"<{token.tag}{token.info}>"
        elif token.nesting == 0:
            words = " ".join(token.content.split()) if token.type == "inline" else f"{token.info}\n{token.content}"
            blocks.append(f"{token.level}{opened} {words}")
            opened = ""
    if len(blocks) <= sum(token.type == "heading_open" for token in tokens):
        raise ValueError("it is empty; say what to grade, and what each score means")
    return blocks


class JudgedCheck(Check):
    def __init__(self, settings: Settings, surroundings: Surroundings, name: str, rubric: Rubric) -> None:
        super().__init__(settings, surroundings)
        self.name, self.rubric = name, rubric
        self.text = ""  # the rubric, as the judge gets it
        self.sees: list[Material] = SHIPPED.get(rubric.path, ["input"]) if rubric.sees is None else rubric.sees
        lowest, highest = rubric.scale
        self.scores = range(lowest, highest + 1)
        self.minimum = (lowest + highest + 1) // 2 if rubric.minimum_case_score is None else rubric.minimum_case_score
        self.record_file = surroundings.folder / CALIBRATION_FOLDER / f"{name}.json"

    def lacks(self, case: Case) -> str | None:
        return self.lacks_reference(case.expected)

    def lacks_reference(self, expected: Any) -> str | None:
        if "expected" in self.sees and expected in (None, "", {}, []):
            return "give it a reference answer in `expected`"
        return None

    def accepts_empty(self, context: Context) -> bool:
        return self.rubric.path != "groundedness"  # which only forbids unsupported claims

    def run(self, context: Context) -> Finding:
        """Only while the judge is off: otherwise the grader asks the judge."""
        return Finding("skipped", "the judge is off")
