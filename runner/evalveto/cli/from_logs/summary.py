"""How the log differs from the suite, in numbers, places and the suite's own words. It takes no word from the log."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from evalveto.cli.from_logs.gaps import NEAR, Coverage, Gap
from evalveto.cli.from_logs.requests import Traffic
from evalveto.cli.from_logs.rows import Log
from evalveto.cli.from_logs.similarity import words_in
from evalveto.core.values import leaves
from evalveto.core.wording import clip, pluralize
from evalveto.formats.case import Case, question_of
from evalveto.present.escape import one_line
from evalveto.redact.redactor import Redactor
from evalveto.suite.health import LENGTHS, length_group, script_of_text

_FREQUENT = 3
_LABEL_WORDS = 4
_LONGEST_WORD = 24
_SCRIPTS_SHOWN = 8


def percent(part: int, whole: int) -> str:
    share = 100 * part / whole if whole else 0
    return "<0.1%" if 0 < share < 0.1 else ">99.9%" if 99.9 < share < 100 else f"{share:.1f}%"


def headline(log: Log, traffic: Traffic, cases: int) -> str:
    parts = [f"{pluralize(traffic.requests, 'request')} in {one_line(log.name)}, against {pluralize(cases, 'case')}."]
    if traffic.filtered:
        parts.append(f"--where left out {pluralize(traffic.filtered, 'row')}.")
    if unread := log.unread.total():
        parts.append(f"{pluralize(unread, log.unit)} could not be read.")
    return " ".join(parts)


def spread_lines(traffic: Traffic, case_texts: Sequence[str]) -> Iterator[str]:
    scripts = Counter(map(script_of_text, case_texts))
    sections = (
        ("Characters", traffic.lengths, Counter(map(length_group, case_texts)), list(LENGTHS.values())),
        ("Scripts", traffic.scripts, scripts, [name for name, _ in (traffic.scripts + scripts).most_common()]),
    )
    for title, logged, in_suite, names in sections:
        groups = [(name, logged[name], in_suite[name]) for name in names if logged[name] or in_suite[name]]
        if rest := groups[_SCRIPTS_SHOWN:]:
            groups[_SCRIPTS_SHOWN:] = [("others", sum(one[1] for one in rest), sum(one[2] for one in rest))]
        rows = [[title, "Log", "Suite", ""]]
        for name, requests, cases in groups:
            is_thin = 3 * cases * traffic.requests < requests * len(case_texts)
            remark = "" if not is_thin else "few cases" if cases else "no case"
            rows.append([f"  {name}", percent(requests, traffic.requests), percent(cases, len(case_texts)), remark])
        yield ""
        yield from _table(rows, "<>><")


class Labels:
    """A label has only words that the open cases have. However often a name or a secret is logged, it can't get in."""

    def __init__(self, cases: Iterable[Case], gists: Sequence[str], redactor: Redactor) -> None:
        stated = (redactor.value([question_of(case), case.expected, list(case.tags)]) for case in cases)
        words = {word for value in stated for leaf in leaves(value) if isinstance(leaf, str) for word in words_in(leaf)}
        # A word that the suite only ever has with a capital may be a name.
        self._allowed = {word.casefold() for word in words if not word.istitle() and 1 < len(word) <= _LONGEST_WORD}
        self._gists = gists
        self._overall = self._counts(set(gists))
        self._size = len(set(gists))

    def _counts(self, gists: Iterable[str]) -> Counter[str]:
        return Counter(word for text in gists for word in self._allowed.intersection(text.split()))

    def of(self, gap: Gap) -> str:
        """The words that set its requests apart from the others."""
        texts = {self._gists[member] for member in gap.members}
        scores = {
            word: times * math.log(lift)
            for word, times in self._counts(texts).items()
            if times >= max(_FREQUENT, len(texts) / 5)
            and (lift := times / len(texts) * self._size / self._overall[word]) >= 2
        }
        best = sorted(scores, key=lambda word: (-scores[word], word))[:_LABEL_WORDS]
        return ", ".join(word for word in best if scores[word] >= scores[best[0]] / 2)


def topic_lines(
    log: Log, traffic: Traffic, coverage: Coverage, labels: Labels, case_ids: Sequence[str]
) -> Iterator[str]:
    size = len(traffic.sample)
    of_what = "the requests" if size == traffic.requests else f"a sample of {size:,}"
    yield ""
    yield f"A case is near {percent(coverage.near, size)} of {of_what}."
    topics = [gap for gap in coverage.gaps if gap.similarity < NEAR and len(gap.members) >= _FREQUENT]
    if not topics:
        yield f"No topic of {_FREQUENT} or more requests was found far from every case."
        return
    yield "The frequent topics that no case is near:"
    rows = [["Share", f"See {log.unit}s", "Nearest case", "The suite's words for it"]]
    for gap in sorted(topics, key=lambda gap: -len(gap.members)):
        places = dict.fromkeys(traffic.sample[one].place for one in (gap.typical, *gap.members))
        nearest = "none"
        if gap.nearest_case is not None and gap.similarity >= NEAR / 5:
            nearest = f"{clip(one_line(case_ids[gap.nearest_case]), 40)} ({gap.similarity:.2f})"
        shown = ", ".join(map(str, list(places)[:3]))
        rows.append([percent(len(gap.members), size), shown, nearest, labels.of(gap) or "(none)"])
    yield from (f"  {line}" for line in _table(rows, "><<<"))


def _table(rows: list[list[str]], alignment: str) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (f"{cell:{side}{width}}" for cell, side, width in zip(row, alignment, widths, strict=True))
        yield "  ".join(cells).rstrip()
