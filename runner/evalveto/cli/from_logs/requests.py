"""The requests in a log's rows: which rows count, how they are spread, and a sample of bounded size."""

import heapq
import random
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from evalveto.cli.from_logs.rows import Log
from evalveto.cli.from_logs.shape import Shape
from evalveto.core import limits
from evalveto.core.errors import SuiteError, nearest
from evalveto.core.values import MISSING, as_text, lookup, steps
from evalveto.core.wording import pluralize
from evalveto.suite.health import length_group, script_of_text
from evalveto.traces.recording import decoded

SAMPLE = 4_000
_SAMPLE_BYTES = 100 * limits.MEGABYTE
_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]*)(\.[0-9]+)?(e[-+]?[0-9]{1,3})?")
_NAME = re.compile(r"[A-Za-z_][A-Za-z_.]{0,39}")


class Request(NamedTuple):
    place: int
    turns: list[Any]  # as logged
    row: Any


@dataclass
class Traffic:
    requests: int = 0
    filtered: int = 0  # the rows that --where left out
    lengths: Counter[str] = field(default_factory=Counter)
    scripts: Counter[str] = field(default_factory=Counter)
    sample: list[Request] = field(default_factory=list)


def value_at(row: Any, path: str) -> Any:
    """As `lookup`, but a key may be in any letter case, and the path may lead through JSON inside a text."""
    if (found := lookup(row, path)) is not MISSING:
        return found
    route = steps(path)
    if isinstance(row, list) and route and route[0] == "*":
        rest = ".".join(route[1:])
        return [found for item in row if (found := value_at(item, rest)) is not MISSING] or MISSING
    if isinstance(row, dict):
        row = {key.casefold(): value for key, value in row.items()}
    for cut in range(len(route), 0, -1):  # a span's attribute has dots in its name
        if (head := lookup(row, ".".join(route[:cut]).casefold())) is not MISSING:
            return head if cut == len(route) else value_at(decoded(head), ".".join(route[cut:]))
    return MISSING


class Where:
    """Every path must have one of the values that were given for it."""

    def __init__(self, conditions: Sequence[str]) -> None:
        self.wanted: dict[str, set[str | Decimal]] = {}
        for condition in conditions:
            path, sign, value = condition.partition("=")
            if not sign or not steps(path.strip()) or path.endswith(("!", "<", ">")) or value.startswith("="):
                raise SuiteError(f"--where takes PATH=VALUE, such as feedback=down, and not `{condition}`")
            self.wanted.setdefault(path.strip(), set()).add(_plain(value))
        self.never_found = set(self.wanted)

    def keeps(self, row: Any) -> bool:
        keeps = True
        for path, wanted in self.wanted.items():
            if (value := value_at(row, path)) is MISSING:
                value = None
            else:
                self.never_found.discard(path)
            value = decoded(value)
            keeps = keeps and not wanted.isdisjoint(map(_plain, value if isinstance(value, list) else [value]))
        return keeps


def _plain(value: Any) -> str | Decimal:
    """A table has only text, so `TRUE` is true, `1.0` is 1, and an empty cell is null."""
    text = "" if value is None else unicodedata.normalize("NFKC", as_text(value)).strip().casefold()
    return "" if text == "null" else Decimal(text) if _NUMBER.fullmatch(text) else text


class _Sample:
    """Each request has the same chance. It is the same on every run."""

    def __init__(self) -> None:
        self._chance = random.Random(0).random
        self._heap: list[tuple[float, bytes]] = []
        self._least, self._size = 0.0, 0

    def offer(self, request: Request) -> None:
        if (lot := self._chance()) < self._least:
            return
        heapq.heappush(self._heap, (lot, packed := msgspec.json.encode(request)))
        self._size += len(packed)
        while len(self._heap) > SAMPLE or (self._size > _SAMPLE_BYTES and len(self._heap) > 1):
            self._least, dropped = heapq.heappop(self._heap)
            self._size -= len(dropped)

    def __iter__(self) -> Iterator[Request]:
        while self._heap:
            yield msgspec.json.decode(self._heap.pop()[1], type=Request)


def read_traffic(log: Log, where: Where, shape: Shape) -> Traffic:
    traffic, sample, path = Traffic(), _Sample(), log.input_path
    absent = f"it has no `{path}`" if path else "it has no `input` or `messages`; name the request with --input"
    names: list[str] = []
    for place, row in log.rows():
        if not names and isinstance(row, dict):
            names = [key for key in row if _NAME.fullmatch(key)]  # in a table without a header, the others are text
        if where.wanted and not where.keeps(row):
            traffic.filtered += 1
            continue
        if (value := value_at(row, path) if path else _usual_request(row)) is MISSING:
            log.skip(place, absent)
        elif not (text := shape.text(turns := shape.turns_in(value))).strip():
            log.skip(place, "its request has no text" + ("; name the field with --input" if turns != [] else ""))
        elif len(text) > limits.CASE_BYTES // 8:
            log.skip(place, "its request is too large for a case")
        else:
            traffic.requests += 1
            traffic.lengths[length_group(text)] += 1
            traffic.scripts[script_of_text(text)] += 1
            sample.offer(Request(place, turns, row))
    if traffic.filtered and (unknown := min(where.never_found, default=None)):
        raise log.refusal(f"--where: no row has `{unknown}`{nearest(unknown, names)}")
    if not traffic.requests:
        if log.unread[absent]:
            raise log.refusal(f"no row has the request at `{path or 'input'}`{nearest(path or 'input', names)}")
        passed_over = f"; --where left out {pluralize(traffic.filtered, 'row')}" if traffic.filtered else ""
        raise log.refusal(f"no request was found{passed_over}")
    traffic.sample = sorted(sample, key=lambda request: request.place)
    return traffic


def _usual_request(row: Any) -> Any:
    if not isinstance(row, dict):
        return row
    return row["messages"] if "messages" in row and "input" not in row else value_at(row, "input")
