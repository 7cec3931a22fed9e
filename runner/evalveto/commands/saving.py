"""Writing a file whose place the user chose."""

from pathlib import Path

from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import shown, write_atomically


def save(path: Path, content: str | bytes) -> None:
    try:
        write_atomically(path, content)
    except OSError as error:
        raise SuiteError(Problem(f"can't be written: {error.strerror}", shown(path))) from None
