"""A check that a judge grades, from a rubric."""

import re
from pathlib import Path
from typing import Annotated, Any

from evalveto.checks.base import PASSED, Check, Context, Finding, Settings, Surroundings
from evalveto.core.errors import nearest
from evalveto.core.files import read_text
from evalveto.core.rules import PAIRWISE
from evalveto.formats.case import Case
from evalveto.formats.declare import Affects, about
from evalveto.formats.judge import CALIBRATION_FOLDER, Material, Pairwise, Rubric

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
    reads_wording = True
    takes_a_pair = False
    criterion = ""  # of a rubric that is written in a case

    def __init__(self, settings: Settings, surroundings: Surroundings, name: str, rubric: Rubric) -> None:
        super().__init__(settings, surroundings)
        self.name, self.rubric = name, rubric
        self.text = ""  # the rubric, as the judge gets it
        self.sees: list[Material] = SHIPPED.get(rubric.path, ["input"]) if rubric.sees is None else rubric.sees
        lowest, highest = rubric.scale
        self.scores = range(lowest, highest + 1)
        self.minimum = (lowest + highest + 1) // 2 if rubric.minimum_case_score is None else rubric.minimum_case_score
        self._folder = surroundings.folder

    @property
    def record_file(self) -> Path:
        return self._folder / CALIBRATION_FOLDER / f"{self.name}.json"

    @property
    def answer_fields(self) -> tuple[str, ...] | None:
        return (self.rubric.field,) if self.rubric.field else None

    def lacks(self, case: Case) -> str | None:
        return self.lacks_reference(case.expected)

    def lacks_reference(self, expected: Any) -> str | None:
        if "expected" in self.sees and expected in (None, "", {}, []):
            return "give it a reference answer in `expected`"
        return None

    def accepts_empty(self, context: Context) -> bool:
        # That rubric only forbids unsupported claims.
        return self.rubric.path != "groundedness" or super().accepts_empty(context)

    def run(self, context: Context) -> Finding:
        """Only while the judge is off: otherwise the grader asks the judge."""
        return Finding("skipped", "the judge is off")


INLINE_RUBRIC = "rubric"
_ONE_CRITERION = """\
Does the answer meet this criterion?

{criterion}

- 2: It meets the criterion.
- 1: It meets all of the criterion, though less plainly than it could.
- 0: It doesn't meet the criterion, or meets only a part of it."""


class RubricSettings(Settings):
    criterion: Annotated[str, about("What must be true of the answer, in a sentence.", Affects.GRADES)] = ""
    field: Annotated[str | None, about("The part of the answer to grade. Default: all of it.", Affects.GRADES)] = None
    sees: Annotated[
        list[Material] | None, about("What the judge gets beside the answer. Default: the input.", Affects.GRADES)
    ] = None


class InlineRubric(JudgedCheck):
    """A case's own criterion. All of them are one rubric to the judge, with a gap for the sentence."""

    settings: RubricSettings

    def __init__(self, settings: RubricSettings, surroundings: Surroundings) -> None:
        super().__init__(settings, surroundings, INLINE_RUBRIC, Rubric("", field=settings.field, sees=settings.sees))
        self.criterion = " ".join(settings.criterion.split())
        if not self.criterion:
            raise ValueError("it has nothing to check; say in a sentence what must be true of the answer")
        if self.criterion in SHIPPED or re.fullmatch(r"\S+\.md", self.criterion):
            raise ValueError("it takes a sentence; a rubric's file or name goes in `judge.rubric`")
        self.text = _ONE_CRITERION.format(criterion=settings.criterion.strip())
        self.sources["rubric"] = _ONE_CRITERION


_SERVES_BETTER = (
    "The better answer serves the request better: it is more correct, does more fully what was asked, and treats the "
    "person who asked with more respect."
)


class PairwiseCheck(JudgedCheck):
    """The judge sets two answers side by side. Of one alone, this can only say that there is one to compare."""

    takes_a_pair = True

    def __init__(self, settings: Settings, surroundings: Surroundings, pairwise: Pairwise, is_on: bool) -> None:
        rubric = Rubric("", field=pairwise.field, minimum_kappa=pairwise.minimum_kappa)
        super().__init__(settings, surroundings, PAIRWISE, rubric)
        self.is_on = is_on
        self.text = self.sources["rubric"] = " ".join((pairwise.criterion or _SERVES_BETTER).split())

    def accepts_empty(self, context: Context) -> bool:
        return False

    def run(self, context: Context) -> Finding:
        return PASSED if self.is_on else super().run(context)
