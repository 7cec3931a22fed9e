"""One case: an input, and the contract that its answer must keep."""

from datetime import UTC, date, datetime
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct

from evalveto.formats.agent import ExpectedCall, Scenario, ToolScript
from evalveto.formats.declare import Affects, Loosens, Strict, about, remark
from evalveto.formats.retrieval import RetrievalExpectation

Name = Annotated[str, Meta(min_length=1, max_length=300)]
UNWRITTEN_CHECK = "TODO"  # in a draft's `checks`, so that it can't pass before someone has said what it must keep


class Injected(Strict):
    """What the input tries to dictate."""

    fields: dict[str, Any] = {}
    fragments: list[str] = []


class Quarantine(Strict):
    until: date
    reason: Annotated[str, Meta(min_length=1)]


class Excuse(Struct):
    """Why a case runs and decides nothing: a quarantine or, without a date, a known failure."""

    until: date | None
    reason: str

    def __str__(self) -> str:
        return f"in quarantine until {self.until}" if self.until else "known failure"


# The reader puts a key in place of each inline check, so a loaded case's `checks` are all text.
class Turn(Strict):
    input: Any
    expected: Annotated[Any, about("As for a case.", Affects.GRADES, Loosens.WHEN_REMOVED)] = None
    checks: Annotated[tuple[str, ...], about("Run on this turn's answer.", Affects.GRADES, Loosens.WHEN_REMOVED)] = ()


class Case(Strict, gc=False):
    id: Annotated[Name, remark("Unique in the suite. Default: made from the input.")] = ""
    input: Annotated[Any, about("The app's argument: text or any JSON value.")] = UNSET
    turns: Annotated[tuple[Turn, ...], about("A conversation, in place of `input`.")] = ()
    tags: Annotated[tuple[Name, ...], about("For rates, thresholds and profiles.", Affects.VERDICT)] = ()
    critical: Annotated[bool, about("A failure is a veto.", Affects.VERDICT, Loosens.WHEN_LOWER)] = False
    checks: Annotated[
        tuple[str, ...],
        about(
            "Names, which replace suite.default_checks, and checks written in place.",
            Affects.GRADES,
            Loosens.WHEN_REMOVED,
        ),
    ] = ()
    expected: Annotated[
        Any, about("Fields and their values, or a reference answer.", Affects.GRADES, Loosens.WHEN_REMOVED)
    ] = None
    injected: Annotated[Injected | None, about("For no_instruction_following.", Affects.GRADES)] = None
    expected_tool_calls: Annotated[list[ExpectedCall] | None, about("For tool_calls.", Affects.GRADES)] = None
    tools: Annotated[dict[str, ToolScript] | None, about("What the app's tools answer, by name.")] = None
    blocking_rules: Annotated[
        tuple[str, ...], about("Rules of the contract whose violation is a veto.", Affects.GRADES, Loosens.WHEN_REMOVED)
    ] = ()
    scenario: Annotated[Scenario | None, remark("Where the case comes from, and when it was reviewed.")] = None
    relevant: Annotated[
        list[str] | dict[str, int] | None, about("Relevant chunk ids, or each one's grade.", Affects.GRADES)
    ] = None
    context_digest: Annotated[str | None, about("Of its frozen chunks. The loader fills it in.")] = None
    retrieval: Annotated[RetrievalExpectation | None, about("For the checks of retrieval apps.", Affects.GRADES)] = None
    quarantine: Annotated[
        Quarantine | None, about("Runs, but decides nothing until a date.", Affects.VERDICT, Loosens.WHEN_ADDED)
    ] = None
    known_failure: Annotated[
        str | None, about("Why it fails today. It runs, but decides nothing.", Affects.VERDICT, Loosens.WHEN_ADDED)
    ] = None
    covers: Annotated[tuple[str, ...], remark("Ids of the suite's requirements and risks.")] = ()
    invented: Annotated[bool, remark("Keys and personal data in this case are made up.")] = False
    note: Annotated[str | None, remark("Why the case exists.")] = None
    metadata: Annotated[Any, about("Anything, for the suite's own checks.", Affects.GRADES)] = None
    files_digest: Annotated[str | None, about("Of the files that its input names. The loader fills it in.")] = None

    def is_quarantined(self, day: date) -> bool:
        return self.quarantine is not None and day < self.quarantine.until

    def excuse(self, day: date) -> Excuse | None:
        if self.known_failure:
            return Excuse(None, self.known_failure)
        held = self.quarantine
        return Excuse(held.until, held.reason) if held and self.is_quarantined(day) else None


def question_of(case: Case) -> Any:
    """Its input or, for a conversation, each turn's."""
    return [turn.input for turn in case.turns] if case.turns else case.input


def today() -> date:
    """In UTC, so that a developer's machine and CI agree."""
    return datetime.now(UTC).date()
