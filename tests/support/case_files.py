"""Reading a case file that a test spells out."""

import msgspec

from evalveto.formats.config import CaseFile
from evalveto.readers.cases import read_cases


def read(folder, name, content, **entry):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_cases(path, CaseFile(path=name, **entry))


def loaded(folder, name, content, **entry):
    """The cases of a sound file, as JSON values."""
    located, problems = read(folder, name, content, **entry)
    assert problems == []
    return [msgspec.json.decode(msgspec.json.encode(each.case)) for each in located]


def told(folder, name, content, **entry):
    """The problems, one a line, each after its line number."""
    return "\n".join(f"{problem.line}: {problem.message}" for problem in read(folder, name, content, **entry)[1])
