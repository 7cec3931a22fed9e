"""The check extension point: one context in, one result out."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from msgspec.structs import replace

from evalveto.checks.emptiness import has_text, names_blank_reply, reply_in, says_nothing
from evalveto.checks.reasoning import without_reasoning
from evalveto.core.values import MISSING, as_text, lookup, parse_answer, parse_shared
from evalveto.formats.agent import Violation
from evalveto.formats.app import EntryPoint
from evalveto.formats.case import Case
from evalveto.formats.declare import Loosens, Strict, about
from evalveto.formats.results import CheckStatus, Extent, Observation
from evalveto.formats.retrieval import Chunk
from evalveto.redact.find.fields import embedded
from evalveto.redact.redactor import Redactor

if TYPE_CHECKING:
    from evalveto.formats.agent import Contract


class Context:
    """One answer, not redacted, and the case that it answers. For a turn, `case` has that turn's input and expectation.

    The model's reasoning is left out, so that it meets no expectation. `whole` keeps it. `data` keeps the keys and
    blocks that hold it, for a case or check that names one.
    """

    __slots__ = ("_whole", "case", "chunks", "data", "json_error", "observed", "output")
    data: Any  # the answer as a JSON value; MISSING where it is other text

    def __init__(self, case: Case, observed: Observation, frozen: list[Chunk] | None = None) -> None:
        self.case = case
        self.observed = observed
        self.chunks = observed.chunks if frozen is None else frozen
        self._whole: Context | None = None
        self._read(observed.output)
        given = self.output if self.data is MISSING else self.data
        if (answer := without_reasoning(given)) is not given:
            self._whole = copy(self)
            self._read(as_text(answer) if isinstance(self.output, str) else answer)
            if not isinstance(given, str):
                self.data = without_reasoning(given, keep_shape=True)

    def _read(self, output: Any) -> None:
        self.output = output
        self.data = output
        self.json_error: ValueError | None = None
        if isinstance(output, str):
            try:
                self.data = parse_answer(output, parse_shared)
            except ValueError as error:
                self.data, self.json_error = MISSING, error.with_traceback(None)

    @property
    def whole(self) -> "Context":
        """All that the app returned: for checks of its form, and of what must not appear in it."""
        return self._whole or self

    @property
    def has_content(self) -> bool:
        return not says_nothing(self._unfenced)

    @property
    def is_empty(self) -> bool:
        """It has no content, or only such as stands around a blank reply."""
        return not self.has_content or self.lacks_reply

    @property
    def lacks_reply(self) -> bool:
        """Its reply is blank or null. A list without text is a result: nothing was found, or nothing filled in."""
        reply = reply_in(self._unfenced)
        return says_nothing(reply) and (not isinstance(reply, list) or has_text(reply))

    @property
    def has_blank_reply(self) -> bool:
        """As text, which a schema allows by oversight. It allows null on purpose."""
        return self.lacks_reply and has_text(reply_in(self._unfenced))

    @property
    def _unfenced(self) -> Any:
        value = self.value(None)
        return inner[1] if self.data is MISSING and (inner := embedded(value)) else value

    def field(self, path: str | None) -> Any:
        """A field of the answer, or MISSING; without a path, the whole answer."""
        return self.output if path is None else self._said(lookup(self.data, path))

    def value(self, path: str | None) -> Any:
        """As `field`, but a whole answer in JSON comes parsed."""
        return self.field(path) if path or self.data is MISSING else self._said(self.data)

    def _said(self, value: Any) -> Any:
        return without_reasoning(value) if self._whole else value


class Finding(NamedTuple):
    """A check's result. Put values into `detail` with `core.wording.quote`, and never the whole answer."""

    status: CheckStatus
    detail: str = ""
    parts: tuple[str, ...] = ()
    score: int | None = None
    needs_review: bool = False
    violations: tuple[Violation, ...] = ()
    spans: tuple[Extent, ...] = ()


Caller = Callable[[Context], Awaitable[Finding]]  # runs a check that needs a call: the suite's own code, or a judge
PASSED = Finding("passed")


def failed(detail: str, parts: Iterable[str] = ()) -> Finding:
    return Finding("failed", detail, tuple(parts))


class Settings(Strict, kw_only=True):
    """A check's entry under `checks:`."""

    advisory: Annotated[
        bool, about("Report the check's failures for review, and let them decide nothing.", loosens=Loosens.WHEN_HIGHER)
    ] = False


class Surroundings(NamedTuple):
    """What a check may read while it is built."""

    folder: Path  # the config's
    settings: dict[str, dict[str, Any] | None]  # the whole `checks:` section
    root: Path  # the app's
    redactor: Redactor


class Objection(NamedTuple):
    """What is wrong with one of a check's settings."""

    setting: str
    message: str
    is_warning: bool = False


class OwnFunction(NamedTuple):
    entry: EntryPoint
    params: dict[str, Any]


# What a check needs of a call, beside the answer. Spending is latency and tokens, which differ even between equal
# answers. A check that needs the conversation can't stand on one of its earlier turns.
Need = Literal["spending", "latency", "chunks", "trace", "conversation"]


class Check:
    """Built once for a suite. All that the rest of the package knows of a check is declared here.

    Each kind gives `settings` its own type, which is how its entry is read. The constructor raises ValueError, or
    SuiteError where another file is at fault, for settings that can't work.
    """

    settings: Settings
    needs: tuple[Need, ...] = ()
    reads: tuple[str, ...] = ()  # fields of a case that are there for this kind alone, such as `retrieval.facts`
    parts_from: str | None = None  # `expected`, or the setting, whose entries are the parts that fail one by one
    reads_wording = False  # it is about what a text says, so a blank one leaves it nothing to check

    schema: Any = None  # the JSON Schema that it holds the whole answer to
    contract: "Contract | None" = None  # the contract that it holds an agent's calls to
    function: OwnFunction | None = None  # runs in place of `run`, in a child process

    def __init__(self, settings: Any, surroundings: Surroundings) -> None:
        self.settings = settings
        self.sources: dict[str, Any] = {}  # the parsed content of each file that it read, by kind, for digests

    @property
    def kind(self) -> str:
        """The same for two checks that differ only in their settings."""
        return type(self).__name__

    def prepare(self, cases: Iterator[Case]) -> Iterable[Objection]:
        """Called once the suite is read, with the cases that use it. Raises SuiteError for a fault in another file."""
        return ()

    def lacks(self, case: Case) -> str | None:
        """What the case must be given before this check has something to check."""
        return None

    def reads_expected(self, case: Case) -> bool:
        return self.function is not None or self.lacks(replace(case, expected=None)) is not None

    def is_loosened(self, old: Case, new: Case) -> bool:
        """Whether an edit of `expected`, even one that looks stricter, may let an answer pass that failed."""
        return False

    @property
    def answer_fields(self) -> tuple[str, ...] | None:
        """The paths of all that it reads of an answer. None where it may read the whole."""
        return None

    def accepts_empty(self, context: Context) -> bool:
        """Whether passing this check shows that an empty answer is right. One that only forbids or limits can't.

        But a blank reply is nothing to a check that is about another field, which is filled.
        """
        values = map(context.field, self.answer_fields or ())
        return context.has_content and not all(value is MISSING or says_nothing(value) for value in values)

    def named_fields(self, context: Context) -> Any:
        """The values, by path, that it read or let pass in this answer. None where it may read the whole."""
        return self.answer_fields and {path: context.field(path) for path in self.answer_fields}

    def covers_reply(self, context: Context) -> bool:
        """Whether the answer's blank reply is among what it is about."""
        return (fields := self.named_fields(context)) is None or names_blank_reply(fields)

    def run(self, context: Context) -> Finding:
        raise NotImplementedError

    def without_answer(self, case: Case, observed: Observation) -> Finding | None:
        """What it can still find when the call failed."""
        return None
