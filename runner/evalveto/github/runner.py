"""Talking to the Actions runner: through its files, and through commands in the log."""

import re
import secrets
import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from evalveto.github.failures import PublishError

SUMMARY_BYTES = 2**20  # for one step; the runner drops a longer summary whole
ANNOTATIONS_PER_LEVEL = 10
ANNOTATION_CHARACTERS = 4096

Level = Literal["error", "warning", "notice"]

_CUT_NOTE = b"\n\n(Cut here: the rest is over the size limit of a job summary.)\n"
_DATA_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = _DATA_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
# .NET's string search can skip invisible characters, so only visible ASCII counts as breaking a command's opening.
_COMMAND_OPENING = re.compile(r"^[^!-~\n]*:(?=[^ -~\n]*:)|#(?=[^ -~\n]*\[)", re.MULTILINE)


def plain_log(text: str) -> str:
    """Text that can't form a workflow command: `::` at a line's start, or `##[` anywhere.

    Apply it last, to whole lines: wrapping or joining afterwards could make a new opening.
    """
    lines = _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", re.sub(r"\r\n?", "\n", text))
    return _COMMAND_OPENING.sub(r"\g<0> ", lines)


class ActionsRunner:
    """Make one for the step, since it counts the annotations. Without the runner's variables no file is written."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._files = {name: Path(env[name]) for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY") if env.get(name)}
        self._annotations: Counter[Level] = Counter()

    def log(self, text: str) -> None:
        _write_line(plain_log(text))

    def annotate(
        self, level: Level, message: str, *, title: str | None = None, file: str | None = None, line: int | None = None
    ) -> bool:
        """`file` is relative to the repository. False, with nothing written, once the runner would show no more."""
        if self._annotations[level] >= ANNOTATIONS_PER_LEVEL:
            return False
        self._annotations[level] += 1
        given = {"title": title, "file": file, "line": line}
        properties = ",".join(
            f"{key}={str(value).translate(_PROPERTY_ESCAPES)}" for key, value in given.items() if value
        )
        text = plain_log(message)
        if len(text) > ANNOTATION_CHARACTERS:
            text = text[: ANNOTATION_CHARACTERS - 1] + "…"
        _write_line(f"::{level} {properties}".rstrip() + f"::{text.translate(_DATA_ESCAPES)}")
        return True

    def warn(self, message: str) -> None:
        """An annotation or, past their limit, a line in the log."""
        if not self.annotate("warning", message):
            self.log(f"Warning: {message}")

    def set_outputs(self, outputs: Mapping[str, str]) -> None:
        end = secrets.token_hex(16)
        text = "".join(f"{name}<<{end}\n{value}\n{end}\n" for name, value in outputs.items())
        self._append("GITHUB_OUTPUT", text, room=sys.maxsize)

    def add_summary(self, markdown: str) -> None:
        """What doesn't fit is cut off at a line's end, with a note."""
        self._append("GITHUB_STEP_SUMMARY", markdown + "\n", room=SUMMARY_BYTES)

    def _append(self, variable: str, text: str, room: int) -> None:
        if variable not in self._files:
            return
        data = text.encode(errors="replace")
        try:
            with self._files[variable].open("ab") as file:
                room -= file.tell()
                if len(data) <= room:
                    file.write(data)
                elif len(_CUT_NOTE) <= room:
                    # Half a line could end inside a code span and let its text act as Markdown.
                    file.write(data[: room - len(_CUT_NOTE)].rpartition(b"\n")[0] + _CUT_NOTE)
        except OSError as error:
            raise PublishError(f"could not write to {variable}: {error.strerror}") from None


def _write_line(line: str) -> None:
    """The runner reads UTF-8, whatever the locale."""
    sys.stdout.flush()
    sys.stdout.buffer.write(line.encode(errors="replace") + b"\n")
    sys.stdout.buffer.flush()
