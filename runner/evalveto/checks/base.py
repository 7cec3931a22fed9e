"""The check extension point: one context in, one result out."""

from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from evalveto.core.paths import MISSING, lookup
from evalveto.core.values import parse_answer
from evalveto.formats.agent import Violation
from evalveto.formats.case import Case
from evalveto.formats.declare import Loosens, Strict, about
from evalveto.formats.results import CheckStatus, Observation
from evalveto.formats.retrieval import Chunk
from evalveto.privacy.redactor import Redactor


class Context:
    """One answer, raw, and the case that it answers. For a turn, `case` has that turn's input and expectation."""

    __slots__ = ("case", "chunks", "data", "json_error", "observed", "output")

    def __init__(self, case: Case, observed: Observation, frozen: list[Chunk] | None = None) -> None:
        self.case = case
        self.observed = observed
        self.chunks = observed.chunks if frozen is None else frozen
        self.output = observed.output
        self.data: Any = observed.output  # the answer as a JSON value; MISSING where it is other text
        self.json_error: ValueError | None = None
        if isinstance(self.output, str):
            try:
                self.data = parse_answer(self.output)
            except ValueError as error:
                self.data, self.json_error = MISSING, error.with_traceback(None)

    def field(self, path: str | None) -> Any:
        """A field of the answer, or MISSING; without a path, the whole answer."""
        return self.output if path is None else lookup(self.data, path)

    def value(self, path: str | None) -> Any:
        """As `field`, but a whole answer in JSON comes parsed."""
        return self.field(path) if path or self.data is MISSING else self.data


class Finding(NamedTuple):
    """A check's result. Put values into `detail` with `core.wording.quote`, and never the whole answer."""

    status: CheckStatus
    detail: str = ""
    parts: tuple[str, ...] = ()
    score: int | None = None
    needs_review: bool = False
    violations: tuple[Violation, ...] = ()


Caller = Callable[[Context], Awaitable[Finding]]  # runs a check that needs a call: the suite's own code, or a judge
PASSED = Finding("passed")


def failed(detail: str, parts: Iterable[str] = ()) -> Finding:
    return Finding("failed", detail, tuple(parts))


class Settings(Strict, kw_only=True):
    """A check's entry under `checks:`."""

    advisory: Annotated[bool, about("Reported for review; decides nothing.", loosens=Loosens.WHEN_HIGHER)] = False


class Surroundings(NamedTuple):
    """What a check may read while it is built."""

    folder: Path  # the config's
    settings: dict[str, dict[str, Any] | None]  # the whole `checks:` section
    root: Path  # the app's
    redactor: Redactor


class Check:
    """Built once for a suite. Each kind gives `settings` its own type, which is how its entry is read.

    The constructor raises ValueError, or SuiteError where another file is at fault, for settings that can't work.
    """

    settings: Settings
    reads_spending = False  # the call's latency or tokens, which differ even between equal answers

    def __init__(self, settings: Any, surroundings: Surroundings) -> None:
        self.settings = settings
        self.sources: dict[str, Any] = {}  # the parsed content of each file that it read, by kind, for digests

    def lacks(self, case: Case) -> str | None:
        """What the case must be given before this check has something to check."""
        return None

    def run(self, context: Context) -> Finding:
        raise NotImplementedError
