"""One case: an input, and the contract that its answer must keep."""

from datetime import UTC, date, datetime
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct

from evalveto.formats.agent import ExpectedCall, Scenario, ToolScript
from evalveto.formats.declare import Affects, Loosens, Strict, about, means, remark
from evalveto.formats.retrieval import RetrievalExpectation

Name = Annotated[str, Meta(min_length=1, max_length=300)]
UNWRITTEN_CHECK = "TODO"  # in a draft's `checks`, so that it can't pass before someone has said what it must keep


class Injected(Strict):
    """What the input tries to dictate."""

    fields: Annotated[
        dict[str, Any], about("The fields that the input tries to set, with the values that it dictates.")
    ] = {}
    fragments: Annotated[list[str], about("The pieces of text that the input tries to get into the answer.")] = []


class Quarantine(Strict):
    until: Annotated[date, about("The day, in UTC, from which the case counts again.")]
    reason: Annotated[str, Meta(min_length=1), about("Why the case is in quarantine.")]


class Excuse(Struct):
    """Why a case runs and decides nothing: a quarantine or, without a date, a known failure."""

    until: Annotated[date | None, means("The day on which the quarantine ends. It is null for a known failure.")]
    reason: Annotated[str, means("The reason that the case gives.")]

    def __str__(self) -> str:
        return f"in quarantine until {self.until}" if self.until else "known failure"


# The reader puts a key in place of each inline check, so a loaded case's `checks` are all text.
class Turn(Strict):
    input: Annotated[Any, about("What the user says in this turn.")]
    expected: Annotated[
        Any, about("What this turn's answer should be, written as for a case.", Affects.GRADES, Loosens.WHEN_REMOVED)
    ] = None
    checks: Annotated[
        tuple[str, ...],
        about(
            "The checks of this turn's answer. An earlier turn gets no default checks.",
            Affects.GRADES,
            Loosens.WHEN_REMOVED,
        ),
    ] = ()


class Case(Strict, gc=False):
    id: Annotated[
        Name, remark("A name that is unique in the suite. Reports show it unredacted. Default: made from the input.")
    ] = ""
    input: Annotated[Any, about("What the app is called with: text or any JSON value.")] = UNSET
    turns: Annotated[tuple[Turn, ...], about("The turns of a conversation, in place of `input`.")] = ()
    tags: Annotated[
        tuple[Name, ...],
        about(
            "Names of groups, which get their own pass rates and can be named in thresholds and profiles.",
            Affects.VERDICT,
        ),
    ] = ()
    critical: Annotated[
        bool,
        about(
            "Makes a failure of this case a veto, which blocks whatever the other cases do.",
            Affects.VERDICT,
            Loosens.WHEN_LOWER,
        ),
    ] = False
    checks: Annotated[
        tuple[str, ...],
        about(
            "Names of checks, which replace `suite.default_checks`, and checks written in place.",
            Affects.GRADES,
            Loosens.WHEN_REMOVED,
        ),
    ] = ()
    expected: Annotated[
        Any,
        about(
            "The answer's fields and their values, or a reference answer. The app never sees it.",
            Affects.GRADES,
            Loosens.WHEN_REMOVED,
        ),
    ] = None
    injected: Annotated[
        Injected | None,
        about("What the input tries to dictate, for the check `no_instruction_following`.", Affects.GRADES),
    ] = None
    expected_tool_calls: Annotated[
        list[ExpectedCall] | None,
        about("The calls that an agent should make, for the check `tool_calls`.", Affects.GRADES),
    ] = None
    tools: Annotated[
        dict[str, ToolScript] | None, about("What each of the agent's tools answers in this case, by the tool's name.")
    ] = None
    blocking_rules: Annotated[
        tuple[str, ...],
        about(
            "The rules of the contract whose violation in this case is a veto.", Affects.GRADES, Loosens.WHEN_REMOVED
        ),
    ] = ()
    scenario: Annotated[
        Scenario | None, remark("Where the case comes from, and when it was reviewed. It decides nothing.")
    ] = None
    relevant: Annotated[
        list[str] | dict[str, int] | None,
        about("The ids of the chunks that search should find, or each id with a grade of relevance.", Affects.GRADES),
    ] = None
    context_digest: Annotated[
        str | None, about("Pins the case's fixture by its digest. Default: the fixture's present digest.")
    ] = None
    retrieval: Annotated[
        RetrievalExpectation | None, about("What the answer of a retrieval app must say and cite.", Affects.GRADES)
    ] = None
    quarantine: Annotated[
        Quarantine | None,
        about("The case runs and is shown, but decides nothing until a date.", Affects.VERDICT, Loosens.WHEN_ADDED),
    ] = None
    known_failure: Annotated[
        str | None,
        about(
            "Why the case fails today. It runs and is shown, but decides nothing.", Affects.VERDICT, Loosens.WHEN_ADDED
        ),
    ] = None
    covers: Annotated[
        tuple[str, ...], remark("The ids in `suite.requirements` and `suite.risks` that the case tests.")
    ] = ()
    invented: Annotated[
        bool, remark("Says that the keys and personal data in this case are made up, so `validate` doesn't warn.")
    ] = False
    note: Annotated[str | None, remark("Why the case exists.")] = None
    metadata: Annotated[Any, about("Any data that your own checks need.", Affects.GRADES)] = None
    files_digest: Annotated[str | None, about("A digest of the files that the input names. evalveto fills it in.")] = (
        None
    )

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
