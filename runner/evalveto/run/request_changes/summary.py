"""The cases' differences, gathered into a few lines and into advice on text that defeats sharing."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from evalveto.call.model.sent import Equality, Sent
from evalveto.core.wording import first_few, pluralize
from evalveto.decide.request_changes import Line, gathered
from evalveto.formats.report import RequestChange
from evalveto.formats.results import Side
from evalveto.formats.retrieval import Chunk
from evalveto.run.request_changes.edits import Edit, difference
from evalveto.run.request_changes.passages import Passage
from evalveto.run.request_changes.tracked import TrackedText, Tree, Words, words_of
from evalveto.run.request_changes.volatile import Volatile
from evalveto.run.request_changes.wording import Wording, nameless, own_name, without_chunks, without_text
from evalveto.workspace.checkout import Checkout
from evalveto.workspace.session import Session

_MOST_IN_A_PLACE = 5  # wordings
_MOST_SOUGHT = 12
_MOST_PATTERNS = 4


class _Case(NamedTuple):
    side: Side
    edits: tuple[Edit, ...]
    is_mended: bool  # by ignoring its volatile values


def _values(edits: Sequence[Edit]) -> list[tuple[Edit, Volatile]]:
    return [(edit, value) for edit in edits if edit.text for value in edit.text.volatile]


class RequestChanges:
    def __init__(self, session: Session, checkouts: Mapping[Side, Checkout]) -> None:
        self._session, self._checkouts = session, checkouts
        self._cases: dict[str, _Case] = {}
        self._mends: dict[object, bool] = {}
        self._told: tuple[list[RequestChange], list[str]] | None = None

    def add(
        self, case_id: str, side: Side, older: Sequence[Sent], newer: Sequence[Sent], chunks: Sequence[Chunk] = ()
    ) -> None:
        """A case's requests on the older `side` and on the candidate. It replaces what was added for that case.

        `chunks` are those that the sides reported. Like the fixture's, their text stays hidden even if git tracks it.
        """
        self._told = None
        self._cases.pop(case_id, None)
        edits, pair = difference(older, newer)
        if edits:
            suite = self._session.suite
            fixture = suite.frozen and suite.frozen.fixtures.get(case_id)
            chunks = [*chunks, *(fixture.as_chunks() if fixture else ())]
            if chunks and not suite.config.report.include_chunk_text:
                edits = without_chunks(edits, [chunk.text or "" for chunk in chunks])
            self._cases[case_id] = _Case(side, edits, bool(pair and self._is_mended(edits, pair)))

    def _is_mended(self, edits: tuple[Edit, ...], pair: tuple[Sent, Sent]) -> bool:
        """Tried once for each kind of case, since `ignore` doesn't reach everywhere."""
        if not all(edit.text and edit.text.volatile and not (edit.text.added or edit.text.removed) for edit in edits):
            return False
        kind = tuple((edit.place, value.pattern) for edit, value in _values(edits))
        if kind not in self._mends:
            equality = Equality([*self._session.suite.config.model_calls.ignore, *(pattern for _, pattern in kind)])
            keys = {equality.read(sent.request, list(sent.headers.items()), {}).key for sent in pair}
            self._mends[kind] = len(keys) == 1
        return self._mends[kind]

    def changes(self) -> list[RequestChange]:
        return self._tell()[0]

    def notes(self) -> list[str]:
        return self._tell()[1]

    def _tell(self) -> tuple[list[RequestChange], list[str]]:
        if self._told is None:
            summary = _Summary(self._session, self._checkouts, self._cases)
            self._told = summary.changes(), list(summary.notes())
        return self._told


class _Summary:
    def __init__(self, session: Session, checkouts: Mapping[Side, Checkout], cases: dict[str, _Case]) -> None:
        self._session, self._cases, self._closed = session, cases, session.suite.closed_ids if cases else set()
        # In a job, an edit of the tree is no one's work: a step may have put a real prompt over a sample.
        is_local = not session.environ.get("GITHUB_ACTIONS")
        tree = cache(lambda side: Tree(session, checkouts[side].top, is_local and side == "candidate"))
        self._wordings = {
            side: Wording(
                TrackedText(tree(side), tree("candidate"), self._sought(0), session.redactor),
                TrackedText(tree("candidate"), tree(side), self._sought(1), session.redactor),
            )
            for side in {case.side for case in cases.values()}
        }
        self._seen: dict[tuple[str, str], set[Volatile]] = defaultdict(set)
        for edit, value in _values([edit for case in cases.values() for edit in case.edits]):
            self._seen[edit.place, value.pattern].add(value)

    def _sought(self, at: int) -> set[Words]:
        """The tools' names, and what most cases removed (0) or added (1). A text of one case is rather its data."""
        edits = [edit for name, case in self._cases.items() if name not in self._closed for edit in case.edits]
        names = Counter(filter(None, map(own_name, edits)))
        values = Counter(text for _, value in _values(edits) for text in (value.label, (value.old, value.new)[at]))
        passages = ((edit.text.removed, edit.text.added)[at] for edit in edits if edit.text)
        texts = Counter(passage.text for several in passages for passage in several)
        sought = {words_of(name) for name, _ in names.most_common(_MOST_SOUGHT) + values.most_common(_MOST_SOUGHT // 2)}
        for text, times in texts.most_common(_MOST_SOUGHT):
            if 2 * times > len(self._cases.keys() - self._closed) and len(words := words_of(text)) > 1:
                sought |= {words[:4], words[-5:-1] if len(words) > 4 else words}
        return sought

    def _is_volatile(self, side: Side, edit: Edit, value: Volatile) -> bool:
        varies = len(self._seen[edit.place, value.pattern]) > 1
        return self._wordings[side].is_volatile(value, varies)

    def _lines(self, side: Side, edit: Edit) -> list[tuple[Line, Line]]:
        """Each as it is worded, and without any text."""
        wording, lines = self._wordings[side], []
        if text := edit.text:
            for value in text.volatile:
                if self._is_volatile(side, edit, value):
                    lines.append((Line(f"{nameless(edit)}: {value.kind} differs"),) * 2)
                else:
                    old, new = (Passage(word, len(word), value.label) for word in (value.old, value.new))
                    text = text._replace(removed=(*text.removed, old), added=(*text.added, new))
            if lines and not (text.added or text.removed):
                return lines
            edit = edit._replace(text=text)
        return [*lines, (wording.line(edit), without_text(edit))]

    def changes(self) -> list[RequestChange]:
        lines = cache(self._lines)
        found = [
            (name, edit.place, *pair)
            for name, case in self._cases.items()
            for edit in case.edits
            for pair in lines(case.side, edit)
        ]
        # A closed case brings no text of its own. Nor is a place worth a line for each case.
        in_place: dict[str, Counter[str]] = defaultdict(Counter)
        for name, place, line, _ in found:
            in_place[place].update([line.said] * (name not in self._closed))
        kept = {said for counted in in_place.values() for said, _ in counted.most_common(_MOST_IN_A_PLACE)}
        return gathered((line if line.said in kept else plain, [name]) for name, _, line, plain in found)

    def notes(self) -> Iterator[str]:
        mended = {
            name: case
            for name, case in self._cases.items()
            if case.is_mended and all(self._is_volatile(case.side, *found) for found in _values(case.edits))
        }
        labels: dict[tuple[str, str, str], set[str]] = defaultdict(set)
        for case in mended.values():
            for edit, value in _values(case.edits):
                tracked, label = self._wordings[case.side].newer, value.label
                is_tracked = tracked.holds(label) if len(words_of(label)) > 1 else tracked.has_name(label)
                is_shown = is_tracked and edit.kind in ("system", "message")  # elsewhere, the words may be our own
                labels[value.kind, nameless(edit), value.pattern].add(label if is_shown else "")
        if not labels:
            return
        patterns, redactor = list(self._session.suite.config.model_calls.ignore), self._session.redactor
        for (_, _, pattern), seen in list(labels.items())[:_MOST_PATTERNS]:
            narrow = f"{min(seen)}{pattern}"
            is_fit = len(seen) == 1 and mended.keys() - self._closed and not redactor.findings(f"'{narrow}'")
            patterns.append(narrow if is_fit else pattern)
        listed = ", ".join("'{}'".format(pattern.replace("'", "''")) for pattern in dict.fromkeys(patterns))
        where = first_few(list(dict.fromkeys(f"{kind} in {_the(place)}" for kind, place, _ in labels)), 3)
        yield (
            f"In {pluralize(len(mended), 'case')} the requests differ only by what looks like {where}, so the sides "
            "can't share a reply. If that text doesn't matter to the answer, "
            f"put `model_calls: {{ignore: [{listed}]}}` in the config."
        )


def _the(place: str) -> str:
    return place if place.startswith("a ") else f"the {place}"
