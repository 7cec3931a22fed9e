"""Keeping the chunks' text out of what is stored, wherever an app, a check or a judge repeats it."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from msgspec.structs import replace

from evalveto.core.excerpts import excerpts
from evalveto.core.values import digest
from evalveto.core.wording import QUOTE_END, QUOTE_START
from evalveto.formats.agent import Step
from evalveto.formats.results import Attempt, CheckResult, Observation
from evalveto.formats.retrieval import Chunk

Seen = TypeVar("Seen", bound=Observation)
_SHORTEST_INSIDE = 20  # a shorter chunk is hidden only where it is a whole value: it may be any answer's words
_PLACEHOLDER = r"\[chunk [0-9a-f]{12}\]"


def _placeholder(text: str) -> str:
    return f"[chunk {digest(text.encode())[:12]}]"


def _each_string(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {key: _each_string(item, change) for key, item in value.items()}
    if isinstance(value, Step):
        parts = {name: _each_string(getattr(value, name), change) for name in ("arguments", "result", "error")}
        return replace(value, **parts)
    return [_each_string(item, change) for item in value] if isinstance(value, list) else value


def _rewritten(seen: Seen, change: Callable[[str], str]) -> Seen:
    parts = {name: _each_string(getattr(seen, name), change) for name in ("output", "trace", "ledger")}
    earlier = seen.earlier_turns and [_rewritten(turn, change) for turn in seen.earlier_turns]
    return replace(seen, earlier_turns=earlier, **parts)


class ChunkText:
    """A whole chunk gives way to its digest, which a replay that has the chunk can undo."""

    def __init__(self, chunks: Iterable[Chunk]) -> None:
        self.texts = list(dict.fromkeys(chunk.text for chunk in chunks if chunk.text))
        self.hid = False

    def _forms(self, escaped: bool = True) -> list[str]:
        """As they are, and as they stand inside JSON. The longest first, as one chunk may hold another."""
        forms = {*self.texts}
        for ascii_only in (True, False) if escaped else ():
            forms.update(json.dumps(text, ensure_ascii=ascii_only)[1:-1] for text in self.texts)
        return sorted(forms, key=lambda form: (-len(form), form))

    def _without_whole(self, text: str) -> str:
        for form in self._forms(escaped="\\" in text):
            if form in text and (len(form) >= _SHORTEST_INSIDE or form == text):
                text, self.hid = text.replace(form, _placeholder(form)), True
            elif f'"{form}"' in text:
                text, self.hid = text.replace(f'"{form}"', f'"{_placeholder(form)}"'), True
        return text

    def without_excerpts(self, text: str) -> str:
        """For details and errors, which are published even where answers are not."""
        text, pieces, done = self._without_whole(text), [], 0
        for start, end in excerpts(text, self._forms()):
            pieces += [text[done:start], "[chunk text]", *re.findall(f"[{QUOTE_START}{QUOTE_END}]", text[start:end])]
            done = end
        return "".join([*pieces, text[done:]])

    def _check(self, check: CheckResult) -> CheckResult:
        if not (check.detail or check.violations):
            return check
        violations = tuple(replace(found, detail=self.without_excerpts(found.detail)) for found in check.violations)
        # A part names what failed, so two that differ must stay different.
        parts = tuple(part if self.without_excerpts(part) == part else _placeholder(part) for part in check.parts)
        return replace(check.reworded(self.without_excerpts), violations=violations, parts=parts)

    def hide(self, attempt: Attempt) -> tuple[Attempt, bool]:
        """Also says whether the answer or its steps were changed."""
        self.hid = False
        hidden, changed = _rewritten(attempt, self._without_whole), self.hid
        hidden.error = hidden.error and self.without_excerpts(hidden.error)
        hidden.checks = tuple(map(self._check, hidden.checks))
        return hidden, changed

    def restore(self, stored: Observation) -> Observation:
        forms = {_placeholder(form): form for form in self._forms()}
        return _rewritten(stored, lambda text: re.sub(_PLACEHOLDER, lambda mark: forms.get(mark[0], mark[0]), text))
