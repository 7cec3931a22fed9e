"""A log as a stream of rows. What can't be read is counted and placed, and the reading goes on."""

import csv
import gzip
import json
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec

from evalveto.core import limits
from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import display_path
from evalveto.core.values import encodable, parse_answer, steps
from evalveto.core.wording import pluralize
from evalveto.readers.records import ROW_HOLDERS, cause
from evalveto.readers.tables.delimited import MOST_TITLE_ROWS, header_of, separator_of
from evalveto.traces.exports import Span, holds_spans, spans_in
from evalveto.traces.recording import Recording, Unreadable
from evalveto.traces.spans import read_spans

_PLACES_TOLD = 5
_OPEN_TRACES_SIZE = 32 * limits.MEGABYTE
_TOO_LONG = f"longer than the limit of {limits.LOG_LINE_BYTES // limits.MEGABYTE} MB"
_NOT_UTF8 = "not UTF-8 text; save the file as UTF-8"
_HOLDS_SPANS = ("resourceSpans", "batches", "observations", "data", "trace")


class Row(NamedTuple):
    place: int  # its line, or its position in a JSON list
    data: Any


class Log:
    """No cause repeats a word of the log, since each is printed."""

    def __init__(self, path: Path, input_path: str | None) -> None:
        self.path, self.input_path = path, input_path
        self.name = display_path(path)
        self.unit = "line"  # what a place counts
        self.unread: Counter[str] = Counter()  # by cause
        self._places: dict[str, list[int]] = defaultdict(list)

    def skip(self, place: int, why: str) -> None:
        self.unread[why] += 1
        if self.unread[why] <= _PLACES_TOLD:
            self._places[why].append(place)

    def problems(self) -> Iterator[Problem]:
        for why, count in self.unread.most_common():
            places = ", ".join(map(str, self._places[why])) + (", …" if count > _PLACES_TOLD else "")
            yield Problem(f"{pluralize(count, self.unit)} left out ({places}): {why}", self.name)

    def refusal(self, message: str, line: int | None = None) -> SuiteError:
        return SuiteError(*self.problems(), Problem(message, self.name, line))

    def rows(self) -> Iterator[Row]:
        name = self.path.name.lower()
        suffix = Path(name.removesuffix(".gz")).suffix
        if suffix in (".xlsx", ".xls", ".yaml", ".yml", ".parquet", ".zip"):
            raise self.refusal("a log is JSONL, JSON, CSV or TSV; export it as one of those")
        opener: Any = gzip.open if name.endswith(".gz") else open
        try:
            with opener(self.path, "rt", encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
                if suffix in (".csv", ".tsv"):
                    yield from self._table(_lines(file), "\t" if suffix == ".tsv" else ",")
                else:
                    yield from self._by_trace(self._values(self._json(file) if suffix == ".json" else _numbered(file)))
        except (OSError, EOFError, zlib.error) as error:
            why = getattr(error, "strerror", None) or "it is not a whole gzip file"
            raise self.refusal(f"can't be read: {why}") from None

    def _json(self, file: IO[str]) -> Iterator[tuple[int, str | None]]:
        """A list of rows or one document. OpenTelemetry's collector gives this name to a file of lines, too."""
        top = list(islice(_numbered(file), 2))
        if len(top) == 2 and _is_json(top[0][1]):
            file.seek(0)
            yield from _numbered(file)
            return
        file.seek(0)
        text = "".join(islice(iter(lambda: file.read(limits.MEGABYTE), ""), limits.LOG_JSON_BYTES // limits.MEGABYTE))
        if file.read(1):
            size = limits.LOG_JSON_BYTES // limits.MEGABYTE
            raise self.refusal(f"one JSON value is read whole, up to {size} MB; export the log as JSONL")
        if encodable(text) != text:
            raise self.refusal(_NOT_UTF8)
        try:
            items = _items(text)
        except (msgspec.DecodeError, RecursionError):
            try:
                parse_answer(text)
            except ValueError as error:
                raise self.refusal(_cause(error), getattr(error, "lineno", None)) from None
            items = [text]
        self.unit = "item"
        yield from enumerate(items, 1)

    def _values(self, texts: Iterable[tuple[int, str | None]]) -> Iterator[tuple[Row, int]]:
        """Each with its size."""
        for place, text in texts:
            if text is None or encodable(text) != text:
                self.skip(place, _TOO_LONG if text is None else _NOT_UTF8)
                continue
            try:
                yield Row(place, parse_answer(text.removeprefix("\ufeff"))), len(text)  # joined files keep their marks
            except ValueError as error:
                self.skip(place, re.sub(r" at column \d+", "", _cause(error)))

    def _by_trace(self, rows: Iterable[tuple[Row, int]]) -> Iterator[Row]:
        """Spans become one row for each trace. Its spans may come on many lines, so the latest traces are kept open."""
        traces: dict[str, _Trace] = {}
        held = 0.0
        for row, size in rows:
            document = row.data
            if not isinstance(document, dict):
                yield row
                continue
            if "spans" in document and "traceID" in document:  # one of Jaeger's list
                document = {"data": [document]}
            if not holds_spans(document):
                yield row
                continue
            try:
                spans = spans_in([document])
            except Unreadable as error:
                self.skip(row.place, str(error))
                continue
            if not spans:
                self.skip(row.place, "it has no spans")
            beside = _beside_spans(document)
            for span in spans:
                key = span.trace_id or f"at {row.place}"
                if (trace := traces.pop(key, None)) is None:
                    trace = _Trace(row.place)
                traces[key] = trace
                trace.spans.append(span)
                trace.fields = beside | trace.fields if beside else trace.fields
                trace.size += size / len(spans)
            held += size if spans else 0
            while held > _OPEN_TRACES_SIZE and traces:
                oldest = traces.pop(next(iter(traces)))
                held -= oldest.size
                yield oldest.row()
        yield from (trace.row() for trace in traces.values())

    def _table(self, lines: Iterator[str | None], usual_separator: str) -> Iterator[Row]:
        wanted = self.input_path or "input"
        wanted_names = {wanted.casefold(), *(step.casefold() for step in steps(wanted)[:1])}

        def is_header(names: list[str]) -> bool:
            return not wanted_names.isdisjoint(map(str.casefold, names))

        top = list(islice(lines, 5 * MOST_TITLE_ROWS))
        start = "".join(filter(None, top))
        separator = separator_of(start, usual_separator, is_header)[0]
        rows = self._cells(chain(top, lines), separator)
        first = list(islice(rows, MOST_TITLE_ROWS + 1))
        if not first:
            return
        position = header_of(first, is_header) or 0
        header = [name.strip() for name in first[position][1]]
        if sum(name.casefold() in wanted_names for name in header) > 1:
            raise self.refusal(f"two columns are named `{wanted}`; rename or remove one", first[position][0])
        for line, cells in chain(first[position + 1 :], rows):
            if len(cells) != len(header):
                self.skip(line, f"the row doesn't have the header's {pluralize(len(header), 'cell')}")
            elif cells[0].strip() != header[0] or list(map(str.strip, cells)) != header:  # joined files repeat it
                yield Row(line, dict(zip(header, cells, strict=True)))

    def _cells(self, lines: Iterator[str | None], separator: str) -> Iterator[tuple[int, list[str]]]:
        def whole() -> Iterator[str]:
            for number, text in enumerate(lines, 1):
                if text is None:
                    self.skip(number, _TOO_LONG)
                yield text or "\n"

        csv.field_size_limit(limits.CASE_BYTES)
        reader = csv.reader(whole(), delimiter=separator, skipinitialspace=True, strict=True)
        while True:
            line = reader.line_num + 1
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error:
                for lost in range(line, reader.line_num + 1):  # an open quote takes later lines with it
                    self.skip(lost, "a quote isn't closed at the end of its cell, or the cell is too large")
                continue
            if encodable(text := "".join(cells)) != text:
                self.skip(line, _NOT_UTF8)
            elif text.strip():
                yield line, cells


class _Trace:
    def __init__(self, place: int) -> None:
        self.place, self.size = place, 0.0
        self.spans: list[Span] = []
        self.fields: dict[str, Any] = {}

    def row(self) -> Row:
        """Its spans' attributes, where the earliest span wins, and the user's messages as `input`."""
        self.spans.sort(key=lambda span: span.start)
        recording = Recording()
        with suppress(Unreadable):  # only the request matters here, and not whether every call was understood
            read_spans(self.spans, recording)
        data = {key: value for span in reversed(self.spans) for key, value in span.attributes.items()}
        data |= {"name": self.spans[0].name, "error": any(span.error for span in self.spans)}
        if said := recording.inputs:
            data["input"] = said[0] if len(said) == 1 else [{"role": "user", "content": turn} for turn in said]
        return Row(self.place, data | self.fields)


def _beside_spans(document: dict[str, Any]) -> dict[str, Any]:
    """What Langfuse says beside them, such as tags and scores. One observation's `input` need not be the user's."""
    fields = document | (document["trace"] if isinstance(document.get("trace"), dict) else {})
    spare = _HOLDS_SPANS if "observations" in document else (*_HOLDS_SPANS, "input", "output")
    return {key: value for key, value in fields.items() if key not in spare and value is not None}


def _lines(file: IO[str]) -> Iterator[str | None]:
    """None for one that is too long to hold."""
    while line := file.readline(limits.LOG_LINE_BYTES):
        is_whole = True
        while len(line) == limits.LOG_LINE_BYTES and not line.endswith(("\n", "\r")):
            line, is_whole = file.readline(limits.LOG_LINE_BYTES), False
        yield line if is_whole else None


def _numbered(file: IO[str]) -> Iterator[tuple[int, str | None]]:
    return ((number, line) for number, line in enumerate(_lines(file), 1) if line is None or not line.isspace())


def _is_json(text: str | None) -> bool:
    with suppress(ValueError):
        parse_answer(text or "")
        return True
    return False


def _items(text: str) -> Iterable[str]:
    """The rows of a list, alone or under a key such as `data`, each still as text. Anything else is one row."""
    top = msgspec.json.decode(text, type=list[msgspec.Raw] | dict[str, msgspec.Raw])
    if isinstance(top, dict):
        lists = (top[key] for key in (*ROW_HOLDERS, "traces", "logs") if bytes(top.get(key, b""))[:1] == b"[")
        if (held := next(lists, None)) is None:
            return [text]
        top = msgspec.json.decode(held, type=list[msgspec.Raw])
    return (bytes(item).decode() for item in top)


def _cause(error: ValueError) -> str:
    if isinstance(error, json.JSONDecodeError):
        return "not valid JSON: there is more after the value" if error.msg == "Extra data" else cause(error)
    return "not valid JSON: it has a repeated key, NaN, a number that is too large, or too many levels"
