"""One case file into cases."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import UNSET, json

from evalveto.core.errors import Problem, nearest
from evalveto.core.files import display_path
from evalveto.core.values import MISSING, Route, digest, lookup, steps
from evalveto.formats.case import Case, question_of
from evalveto.formats.config import CaseFile
from evalveto.readers.convert import convert, misspelt
from evalveto.readers.mapping import CASE_KEYS, FieldMapping, Slot, holds_assertions
from evalveto.readers.problems import FileProblems
from evalveto.readers.records import TABLE_SUFFIXES, Record, each_record, read_table

if TYPE_CHECKING:
    from evalveto.readers.tables.delimited import Sheet

_KEYS = frozenset(CASE_KEYS)
# A column of FALSE would else excuse every case.
_NO_REASON = re.compile(r"(?i)[\W\d]?|true|false|y(es)?|no?|none|null|nan|#?n/?a|wahr|falsch|vrai|faux|falso|ложь|нет")
FAULTY_CHECK = "(a faulty check)"  # in place of an inline check whose fault has been told


class Located(NamedTuple):
    case: Case
    file: Path
    line: int


def read_cases(
    path: Path,
    entry: CaseFile,
    made_ids: Counter[str] | None = None,
    table: "Sheet | None" = None,
    key_of: Callable[[dict[str, Any]], str] = digest,
) -> tuple[list[Located], list[Problem]]:
    """The file's cases, without their faulty parts, and all of its problems. Never raises SuiteError.

    Cases share their equal tags, checks and expectations, so nothing may change these in place.
    Pass one `made_ids` for all of a suite's files, so that equal inputs get distinct ids across them too.
    `table` stands in for the file's content. `key_of` gives the text that takes an inline check's place, or raises
    ValueError.
    """
    made_ids = Counter() if made_ids is None else made_ids
    located: list[Located] = []
    tags: dict[tuple[str, ...], tuple[str, ...]] = {}
    checks: dict[tuple[str, ...], tuple[str, ...]] = {}
    expectations: dict[bytes, Any] = {}
    with FileProblems(display_path(path)) as problems:
        for record in _shaped_records(path, FieldMapping(entry.fields), table, problems):
            if (case := _case(record, key_of, problems)) is None:
                continue
            case.id = case.id or _made_id(case, made_ids)
            if case.tags not in tags:
                tags[case.tags] = tuple(dict.fromkeys((*case.tags, *entry.tags)))
            case.tags, case.checks = tags[case.tags], checks.setdefault(case.checks, case.checks)
            if isinstance(case.expected, dict):
                case.expected = expectations.setdefault(json.encode(case.expected), case.expected)
            located.append(Located(case, path, record.line))
    return located, list(problems)


def _shaped_records(
    path: Path, mapping: FieldMapping, table: "Sheet | None", problems: FileProblems
) -> Iterable[Record]:
    for message in mapping.faults:
        problems.add(None, message)
    if mapping.faults:
        return ()
    if path.suffix.lower() in TABLE_SUFFIXES:
        from evalveto.readers.tables.cases import table_cases

        return table_cases(table or read_table(path, mapping.is_header, problems), mapping, problems)
    return _reshaped(each_record(path, problems, mapping.is_spare), mapping, problems)


def _reshaped(records: Iterable[Record], mapping: FieldMapping, problems: FileProblems) -> Iterator[Record]:
    """Rows that are already JSON values, with the mapping and dotted keys applied."""
    used = dict(mapping.sources)
    never_found = dict(used)
    first = None
    heads = {steps(source)[0] for source in used}
    taken_apart = {key: [s for s in used if steps(s)[0] == key] for key in heads - used.keys() if holds_assertions(key)}

    @lru_cache(maxsize=256)
    def unmapped(keys: tuple[str, ...]) -> tuple[list[tuple[str, Slot]], dict[str, str]]:
        others = [key for key in keys if key not in used]
        own, faults = mapping.unmapped(others, in_header=False)
        absent = tuple(source for source in used if source not in keys and steps(source)[0] not in keys)
        for key in others:
            if key not in _KEYS and (meant := misspelt(key, absent)):
                faults[key] = f"unknown key `{key}`; did you mean `{meant}`, which `fields` names?"
        return own, faults

    for record in records:
        if not mapping.given and _KEYS.issuperset(record.data):
            yield record
            continue
        first = first or record
        own, faults = unmapped(tuple(record.data))
        for key, message in faults.items():
            if not (holds_assertions(key) and _all_taken(record.data[key], taken_apart.get(key, []))):
                problems.add(record.line_of([key]), message)
        values = [(slot, record.data[key]) for key, slot in own]
        for source, slot in mapping.sources:
            if (value := lookup(record.data, source)) is not MISSING:
                never_found.pop(source, None)
                if slot.route[0] == "input" and value is not None:  # then a key named `turns` is the file's own
                    values = [pair for pair in values if pair[0].name != "turns" or "turns" in mapping.filled]
                is_one_item = isinstance(value, str) and (slot.takes_list_of_text or slot.lists_references)
                values.append((slot, [value] if is_one_item else value))
            elif slot.name == "input" and "turns" not in record.data and "turns" not in mapping.filled:
                problems.add(record.line, _source_missing(source, slot, record, "this row lacks"))
                never_found.pop(source, None)
                break
        else:
            yield record._replace(data=_filled(values, record.line, problems))
    if first and not problems:
        for source, slot in never_found.items():
            problems.add(first.line, _source_missing(source, slot, first, "no row has"))


def _all_taken(assertions: Any, sources: list[str]) -> bool:
    """Whether `fields` reads each of them, as `assert[0].value` does a list of one."""
    return (
        len(assertions) <= len({tuple(steps(s)[:2]) for s in sources})
        if isinstance(assertions, list)
        else not assertions
    )


def _source_missing(source: str, slot: Slot, record: Record, who_lacks: str) -> str:
    return f"`fields` takes `{slot.name}` from `{source}`, which {who_lacks}{nearest(source, record.data)}"


def _filled(values: list[tuple[Slot, Any]], line: int, problems: FileProblems) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for slot, value in sorted(values, key=lambda pair: len(pair[0].route)):
        try:
            slot.fill(data, value)
        except ValueError as error:
            problems.add(line, str(error))
    return data


def _with_keys(data: Any, key_of: Callable[[dict[str, Any], Route], str], route: Route = ()) -> Any:
    """A case or a turn, with a key in place of each inline check."""
    if not isinstance(data, dict):
        return data
    if isinstance(checks := data.get("checks"), list) and dict in map(type, checks):
        keys = [key_of(one, (*route, "checks", n)) if isinstance(one, dict) else one for n, one in enumerate(checks)]
        data = data | {"checks": keys}
    if not route and isinstance(turns := data.get("turns"), list):
        data = data | {"turns": [_with_keys(turn, key_of, ("turns", n)) for n, turn in enumerate(turns)]}
    return data


def _case(record: Record, key_of: Callable[[dict[str, Any]], str], problems: FileProblems) -> Case | None:
    def key(check: dict[str, Any], route: Route) -> str:
        try:
            return key_of(check)
        except ValueError as error:
            problems.add(record.line_of(route), str(error))
            return FAULTY_CHECK

    data = _with_keys(record.data, key)
    if type(data.get("id")) is int:
        data = data | {"id": str(data["id"])}
    case, faults = convert(data, Case)
    for path, message in faults:
        problems.add(record.line_of(path), message)
    if case is None:
        return None
    if case.known_failure is not None and _NO_REASON.fullmatch(case.known_failure.strip()):
        remedy = "write why the case fails, or leave it out for a case that counts"
        problems.add(record.line_of(["known_failure"]), f"`known_failure` takes a reason, and no yes or no; {remedy}")
    if case.input is None:
        case.input = UNSET
    if case.turns and case.input is not UNSET:
        problems.add(record.line, "the case has both `input` and `turns`; keep one")
    elif not case.turns and case.input is UNSET:
        if not data.get("turns"):  # else its faults have been told
            problems.add(record.line, "the case has no `input`; give it one, or `turns` for a conversation")
        return None
    return case


def _made_id(case: Case, made_ids: Counter[str]) -> str:
    """A digest and not a readable excerpt, because ids are published without redaction."""
    name = "case-" + digest(question_of(case))[:12]
    made_ids[name] += 1
    return name if made_ids[name] == 1 else f"{name}-{made_ids[name]}"
