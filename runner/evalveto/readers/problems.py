"""One file's problems, kept short: a fault that many rows share is told once."""

from collections.abc import Iterator

from evalveto.core.errors import Problem, SuiteError
from evalveto.core.wording import first_few, pluralize

MOST_TOLD = 50
MOST_COUNTED = 2_000


class FileProblems:
    def __init__(self, name: str) -> None:
        self.name = name
        self._lines: dict[str, list[int | None]] = {}
        self._counted = 0

    def __enter__(self) -> "FileProblems":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        """A SuiteError ends the reading and joins the other problems."""
        if not isinstance(error, SuiteError):
            return False
        for problem in error.problems[:MOST_TOLD]:
            self._lines.setdefault(problem.message, []).append(problem.line)
        return True

    def __bool__(self) -> bool:
        return bool(self._lines)

    def add(self, line: int | None, message: str) -> None:
        if self._counted == MOST_COUNTED or (len(self._lines) == MOST_TOLD and message not in self._lines):
            raise self.refusal(None, "there are more problems; fix those above first")
        self._counted += 1
        self._lines.setdefault(message, []).append(line)

    def refusal(self, line: int | None, message: str) -> SuiteError:
        return SuiteError(Problem(message, self.name, line))

    def __iter__(self) -> Iterator[Problem]:
        """In the order of their lines."""
        told = []
        for message, lines in self._lines.items():
            first, *others = dict.fromkeys(lines)
            if others:
                message += f" (also on {pluralize(len(others), 'other line')}: {first_few(list(map(str, others)))})"
            told.append(Problem(message, self.name, first))
        return iter(sorted(told, key=lambda problem: problem.line or float("inf")))
