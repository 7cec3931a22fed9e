"""Which text of a request stands in a file that git tracks, and so may be published.

Words are compared, so that quotes, escapes and wrapped lines don't matter. A few common words stand somewhere in any
repository: only the files that the change touches are searched for them, and others only for what many cases share.
"""

import json
import os
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path

from evalveto.core.patterns import compiled
from evalveto.redact.redactor import Redactor
from evalveto.run.request_changes.passages import Passage
from evalveto.workspace.git.command import git
from evalveto.workspace.session import Session

Words = tuple[str, ...]

_LARGEST_FILE = 500_000
_MOST_READ = 2_000_000  # bytes of the touched files, and of the others that are found
_MOST_SEARCHED = 30_000_000
_RUN = 4  # this many words in a row are proof. Fewer must be all that their string, line or sentence holds.
_BREAK = "\nˑ\n"  # a word that no prompt has, between texts that aren't neighbours
# A word, but for an escaped line break and the prefix of a string.
_WORD = r"""\\[nrt\\]|(?<=[\s(\[{+=,])[frbu]{1,2}(?=["'][^,)\]\n])|((?:\\u[0-9a-fA-F]{4}|\w)+)"""
_BORDER = r"""["`\n{}()\[\]<>=,;|]|(?<!\w)'|'(?!\w)|[.:!?]\s|\\n|%s|\$\w+|\b(?:def|function|class|const)\s"""
_NUMBER = r"(?<![\w.])-?(?:\d[\d_]*(?:\.\d+)?|\.\d+)(?:e-?\d+)?(?!\w|\.\d)"


def _decoded(word: str) -> str:
    return str(json.loads(f'"{word}"')) if "\\" in word else word


def words_of(text: str) -> Words:
    return tuple(_decoded(word) for word in compiled(_WORD).findall(text) if word)


class Tree:
    """The files of one checkout whose content is git's."""

    def __init__(self, session: Session, top: Path, may_be_edited: bool) -> None:
        def listed(*options: str) -> list[str]:
            # A filter, such as git-crypt's, makes the file in the tree another than the one that git holds.
            return git(session.supervisor, top, "ls-files", "-z", *options, "--", ":(attr:!filter)").records

        suite = session.suite
        data = {located.file for located in suite.located} | ({suite.frozen.path} if suite.frozen else set())
        left_out = {session.from_top(file.resolve()) for file in (*data, session.report_file)}
        edited = set(listed("--modified"))
        self.top = top
        self.versions: dict[str, str] = {}
        for record in listed("--stage", "-v") if session.repository else ():
            entry, _, path = record.partition("\t")
            # Neither a link, a submodule, nor a file whose local edits git was told to overlook.
            if entry.startswith("H 100") and path not in left_out and (may_be_edited or path not in edited):
                self.versions[path] = "edited" if path in edited else entry

    def read(self, paths: Collection[str], most: int) -> Iterator[str]:
        """The text files among them, the smallest first."""
        files = (self.top / path for path in paths)
        for size, file in sorted((file.stat().st_size, file) for file in files if os.path.isfile(file)):  # noqa: PTH113
            if size > _LARGEST_FILE or (most := most - size) < 0:
                return
            if file.resolve() == file and os.access(file, os.R_OK) and b"\0" not in (data := file.read_bytes()):
                yield data.decode(errors="replace")


class _Texts:
    def __init__(self, texts: Sequence[str], redactor: Redactor) -> None:
        """What the redactor would hide is left out here: a diff may cut it so that it is no longer recognised."""
        pieces = []
        for text in texts:
            position = 0
            for found in redactor.findings(text):
                pieces.append(text[position : found.start])
                position = found.end
            pieces.append(text[position:])
        self._text = _BREAK.join(pieces)
        words = words_of(self._text)
        self._joined = f" {' '.join(words)} "
        self._runs = set(map(hash, zip(*(words[at:] for at in range(_RUN)), strict=False)))
        self.holds = cache(self._holds)

    def _holds(self, words: Words) -> bool:
        return (len(words) < _RUN or hash(words[-_RUN:]) in self._runs) and f" {' '.join(words)} " in self._joined

    @cached_property
    def phrases(self) -> set[Words]:
        """Each string, line, sentence, name or stretch of a template."""
        return set(map(words_of, set(compiled(_BORDER).split(compiled(r"\b[frbu]{1,2}(?=\")").sub("", self._text)))))

    @cached_property
    def numbers(self) -> set[float]:
        return {float(number.replace("_", "")) for number in compiled(_NUMBER).findall(self._text)}


class TrackedText:
    """One side's text, beside another's. `sought` is looked for in the files that both have alike too."""

    def __init__(self, own: Tree, other: Tree, sought: Collection[Words], redactor: Redactor) -> None:
        touched = {path for path, version in own.versions.items() if other.versions.get(path) != version}
        texts = list(own.read(touched, _MOST_READ))
        self._touched = self._all = _Texts(texts, redactor)
        self._other, self._counterparts, self._redactor = other, touched & other.versions.keys(), redactor
        found, room = [], _MOST_READ
        if missing := [words for words in sought if words and not self._is_proof(words)]:
            for text in own.read(own.versions.keys() - touched, _MOST_SEARCHED):
                if any(all(word in text for word in words) for words in missing) and (room := room - len(text)) >= 0:
                    joined = f" {' '.join(words_of(text))} "
                    found += [text] * any(f" {' '.join(words)} " in joined for words in missing)
        if found:
            self._all = _Texts(texts + found, redactor)
        self.stretches = cache(self._stretches)

    @cached_property
    def _others_phrases(self) -> set[Words]:
        return _Texts(list(self._other.read(self._counterparts, _MOST_READ)), self._redactor).phrases

    def _is_proof(self, words: Words) -> bool:
        return self._all.holds(words) if len(words) >= _RUN else words in self._all.phrases

    def holds(self, text: str) -> bool:
        return bool(words := words_of(text)) and self._all.holds(words)

    def has_name(self, name: str) -> bool:
        return bool(words := words_of(name)) and words in self._all.phrases

    def has_value(self, value: str) -> bool:
        """A setting's, in a file that the change touches."""
        if compiled(_NUMBER).fullmatch(value):
            return float(value.replace("_", "")) in self._touched.numbers
        words = words_of(value)
        is_listed = all((word,) in self._touched.phrases or word in ("true", "false", "null") for word in words)
        return bool(words) and (is_listed or words in self._touched.phrases)

    def _stretches(self, passage: Passage) -> list[str]:
        """What may be shown of it, in order. The words around it count as proof, and are never shown."""
        text = passage.text
        own = [word for word in compiled(_WORD).finditer(text) if word[1]]
        before, after = words_of(passage.before)[1 - _RUN :], words_of(passage.after)[: _RUN - 1]
        words = (*before, *(_decoded(word[1]) for word in own), *after)
        if not own:  # punctuation
            return [text] if 0 < len(text) <= 3 and len(words) > 1 and self._touched.holds(words) else []
        spans: list[tuple[int, int]] = []
        for start in range(len(before) + len(own)):
            at = start - len(before)
            if spans and at < spans[-1][1] - 1:
                continue
            stands_first = at == 0 or (at > 0 and "\n" in text[own[at - 1].end() : own[at].start()])
            end = min(len(own), self._proven_end(words, start, stands_first) - len(before))
            if end <= max(0, at):
                continue
            if spans and at <= spans[-1][1]:
                spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
            else:
                spans.append((max(0, at), end))
        return [_with_punctuation(text, own[first].start(), own[end - 1].end()) for first, end in spans]

    def _proven_end(self, words: Words, start: int, stands_first: bool) -> int:
        end = start + _RUN
        if end <= len(words) and self._all.holds(words[start:end]):
            while end < len(words) and self._all.holds(words[start : end + 1]):
                end += 1
            return end
        for end in range(min(len(words), start + _RUN - 1), start + 1, -1):
            if words[start:end] in self._all.phrases:
                return end
        word = words[start : start + 1]  # alone, it must be one that the change wrote
        return start + (stands_first and word in self._touched.phrases and word not in self._others_phrases)


def _with_punctuation(text: str, start: int, end: int) -> str:
    opening = re.search(r"""(?:</?|[("'\[$#*]{1,2})?\Z""", text[max(0, start - 2) : start])
    closing = re.match(r"""[.,:;!?%>)\]"'*。！？]{0,2}""", text[end : end + 2])
    assert opening
    assert closing
    return f"{opening[0]}{text[start:end]}{closing[0]}"
