"""The two ways in which a run ends without a verdict on the candidate, and pieces of their messages."""

import errno
from collections.abc import Callable, Iterable
from typing import NamedTuple

from evalveto.core.wording import citing


class Problem(NamedTuple):
    """A finding about a user's file or call. The message gives the cause and, where there is one, the remedy."""

    message: str
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return f"{place}: {self.message}" if place else self.message


class SuiteError(Exception):
    """The suite or the call is wrong: exit 2."""

    def __init__(self, *problems: Problem | str) -> None:
        self.problems = [Problem(problem) if isinstance(problem, str) else problem for problem in problems]
        super().__init__("\n".join(map(str, self.problems)))

    def redacted(self, redact: Callable[[str], str]) -> "SuiteError":
        return SuiteError(*(problem._replace(message=redact(problem.message)) for problem in self.problems))


class Incomplete(Exception):
    """No sound comparison can be made: exit 3. `rule` names what failed, as in a report's reasons."""

    def __init__(self, rule: str, detail: str, cases: Iterable[str] = ()) -> None:
        super().__init__(detail)
        self.rule, self.detail, self.cases = rule, detail, list(cases)


def nearest(name: object, valid: Iterable[str]) -> str:
    """The end of a message about an unknown name: the closest valid one, or else the first few."""
    import difflib

    names = {option.casefold(): option for option in valid}
    if close := difflib.get_close_matches(str(name).casefold(), names, n=1, cutoff=0.6):
        return f"; did you mean `{names[close[0]]}`?"
    listed = sorted(names.values())
    return f"; choose from {', '.join(listed[:20])}{', …' if len(listed) > 20 else ''}" if listed else ""


def own_fault(error: Exception) -> str:
    """For an exception that evalveto didn't expect: enough to report it, and still to be redacted."""
    import tempfile
    import traceback

    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        where = error.filename or f"a file in {tempfile.tempdir or 'the temporary folder'} or in evalveto's cache"
        return f"{where}: can't be written: {error.strerror}"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{frame.filename.rpartition('/')[2]}:{frame.lineno}"
    return citing(f"evalveto itself failed: {type(error).__name__}", str(error)) + f" ({place})"
