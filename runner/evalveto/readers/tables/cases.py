"""A table's rows in the shape of cases. Where a cell could mean two things, the user is asked to say which."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from msgspec import inspect as types

from evalveto.core.errors import nearest
from evalveto.readers.convert import described
from evalveto.readers.mapping import FieldMapping, Slot, name_key
from evalveto.readers.problems import FileProblems
from evalveto.readers.records import Record, cause, parse_storable
from evalveto.readers.tables.delimited import Sheet, SheetRow

CellReader = Callable[[str], Any]  # raises ValueError

_BOOLEANS = {"true": True, "false": False}
_YES_OR_NO = {"yes": True, "y": True, "no": False, "n": False} | {
    word: value  # as spreadsheets in other languages write them
    for value, words in ((True, "wahr vrai verdadero истина"), (False, "falsch faux falso ложь"))
    for word in words.split()
}
_FLAGS = _BOOLEANS | _YES_OR_NO | {"1": True, "0": False}
_LIST_SEPARATOR = re.compile(r"[,;|\r\n]")
# A large exponent is unclear because spreadsheets round long codes to 1.2E+11.
_LOOKS = re.compile(
    r"""(?P<code> 0[0-9]+ | \+[0-9]{7,} )
      | (?P<number> -?(0|[1-9][0-9]{0,14})(\.[0-9]+)?(e-[0-9]{1,2}|e\+0?[0-9])? )
      | (?P<unclear> [-+−]?( ([0-9]*[.,])?[0-9]+(e[-+][0-9]+)? | [0-9]{1,3}([.,'\s][0-9]{3})+([.,][0-9]+)? ) )
      | (?P<json> \{.* | \[.* )""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_THOUSANDS_OR_DECIMAL = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")


class Ambiguous(ValueError):
    def __init__(self, cell: str, message: str) -> None:
        super().__init__(message)
        self.cell = cell


def column_reader(slot: Slot, cells: Iterable[str], decimal_comma: bool) -> CellReader:
    """How to read a column's filled cells. Raises Ambiguous."""
    if slot.forced:
        return str if slot.forced == "text" else _json
    if slot.route[0] == "input":
        return str
    if slot.lists_references:
        return _references
    kinds = {type(kind) for kind in slot.kinds}
    if types.AnyType not in kinds:
        return _declared_reader(slot, kinds)
    if len(slot.route) == 1:
        return _text_or_structure
    values = list(dict.fromkeys(filter(None, map(str.strip, cells))))
    if slot.route[0] == "expected" and slot.name.endswith("_in") and not all(v.lower() in _BOOLEANS for v in values):
        return _allowed_values_reader(slot, values, decimal_comma)
    try:
        return _inferred_reader(slot, values, decimal_comma)
    except Ambiguous:
        if slot.route[0] == "metadata":  # no expectation rests on it, and foreign columns are parked there
            return str
        raise


def _declared_reader(slot: Slot, kinds: set[type[types.Type]]) -> CellReader:
    if slot.takes_list_of_text:
        return partial(_items, read_item=str)
    if kinds & {types.StrType, types.DateType, types.LiteralType}:
        return str.strip
    if types.BoolType in kinds:
        return lambda cell: _FLAGS.get(cell.strip().lower(), cell)
    return _json


def _json(cell: str) -> Any:
    if (word := cell.strip().lower()) in _BOOLEANS:
        return _BOOLEANS[word]
    try:
        return parse_storable(cell.strip())
    except ValueError as error:
        raise ValueError(cause(error)) from None


def _is_structure(text: str) -> bool:
    """`{` and `["` promise JSON, so a slip in them is an error. `[claim]` is text."""
    if re.match(r"""\{\s*["']|\[\s*["'{]""", text):
        return True
    try:
        return text.startswith(("[", "{")) and parse_storable(text) is not None
    except ValueError:
        return False


def _text_or_structure(cell: str) -> Any:
    return _json(cell) if _is_structure(cell.strip()) else cell


def _references(cell: str) -> Any:
    """A reference is prose, so a comma doesn't end it."""
    return _json(cell) if _is_structure(cell.strip()) else [item.strip() for item in cell.split("|") if item.strip()]


def _split(cell: str) -> list[str]:
    return [item.strip() for item in _LIST_SEPARATOR.split(cell) if item.strip()]


def _items(cell: str, read_item: CellReader) -> Any:
    return _json(cell) if cell.lstrip().startswith(("[", "{")) else [read_item(item) for item in _split(cell)]


def _allowed_values_reader(slot: Slot, values: list[str], decimal_comma: bool) -> CellReader:
    plain = [value for value in values if not value.startswith(("[", "{"))]
    if plain == values and not any(map(_LIST_SEPARATOR.search, values)):
        field = slot.name.removesuffix("_in")
        raise Ambiguous(
            values[0],
            f"no cell of `{slot.name}` lists several values. To expect one value, use `{field}`; "
            f"if the answer's field really ends in _in, use `{slot.name}:text` or `{slot.name}:json`",
        )
    for value in plain:
        if re.search("[0-9],[0-9]", value) and (decimal_comma or re.search("[;|]|,[0-9]{3}", value)):
            raise Ambiguous(value, f"in `{slot.name}`, a comma may part values or digits; write a list like [1.5, 2]")
    items = list(dict.fromkeys(item for value in plain for item in _split(value)))
    try:
        return partial(_items, read_item=_inferred_reader(slot, items, decimal_comma))
    except Ambiguous as error:
        message = f"in `{slot.name}`, the type of {described(error.cell)} is unclear; write the cell as a JSON list"
        raise Ambiguous(error.cell, message) from None


def _look(value: str, decimal_comma: bool) -> str:
    if value.lower() in _BOOLEANS:
        return "boolean"
    if decimal_comma and _THOUSANDS_OR_DECIMAL.fullmatch(value):
        return "unclear"
    match = _LOOKS.fullmatch(value)
    look = (match and match.lastgroup) or "text"
    return "text" if look == "json" and not _is_structure(value) else look


def _inferred_reader(slot: Slot, values: list[str], decimal_comma: bool) -> CellReader:
    """A column has one type, which all of its cells must agree on. `null` fits any."""
    values = [value for value in values if value != "null"]
    examples: dict[str, str] = {}
    for value in values:
        examples.setdefault(_look(value, decimal_comma), value)
    as_text = f"to read the column as text, use `{slot.name}:text` in the header or in `fields`"
    if "code" in examples:  # beside 007, 42 is a code too
        examples = {"text": examples["code"]} | {look: examples[look] for look in examples.keys() & {"boolean", "json"}}
    if unclear := examples.get("unclear"):
        remedy = f"write a number like 1234.5 (`{slot.name}:json` takes a point as the decimal sign); {as_text}"
        raise Ambiguous(unclear, f"in `{slot.name}`, {described(unclear)} could be a number or text; {remedy}")
    if len(examples) > 1:
        first, second, *_ = examples.values()
        mix = f"`{slot.name}` mixes types: {described(first)} and {described(second)}".replace("the text ", "")
        raise Ambiguous(second, f"{mix}; {as_text}; for a JSON value in each cell, use `{slot.name}:json`")
    if values and all(value.lower() in _YES_OR_NO for value in values):
        doubt = f"in `{slot.name}`, {described(values[0])} could be a boolean or text"
        raise Ambiguous(values[0], f"{doubt}; write true or false; {as_text}")
    if "text" in examples:
        return lambda cell: None if cell.strip() == "null" else cell.strip()
    return _json


def table_cases(table: Sheet, mapping: FieldMapping, problems: FileProblems) -> Iterator[Record]:
    if not table.header:
        return
    columns = used_columns(table, mapping, problems)
    rows = list(table.rows)
    if not mapping.given:
        for index, name in enumerate(table.header):
            if name or _counts_rows(rows, index):
                continue
            if line := next((line for line, cells in rows if cells[index].strip()), None):
                problems.add(line, f"column {index + 1} has a value but no name; name it in the header, or remove it")
    readers: list[tuple[int, Slot, CellReader]] = []
    for index, slot in columns:
        try:
            reader = column_reader(slot, (cells[index] for _, cells in rows), decimal_comma=table.separator == ";")
        except Ambiguous as error:
            holding = [(cells[index].strip() != error.cell, line) for line, cells in rows if error.cell in cells[index]]
            problems.add(min(holding)[1], str(error))
            reader = str
        readers.append((index, slot, reader))
    turns = next((index for index, slot in columns if slot.name == "turns"), None)
    for line, cells in rows:
        case: dict[str, Any] = {}
        has_turns = turns is not None and cells[turns].strip()
        for index, slot, reader in readers:
            if cells[index].strip() or (slot.route[0] == "input" and not has_turns):
                try:
                    slot.fill(case, reader(cells[index]))
                except ValueError as error:
                    remedy = f"; if it is text, use `{slot.name}:text`" if slot.route[0] == "expected" else ""
                    problems.add(line, f"column `{table.header[index]}`: {error}{remedy * ('JSON' in str(error))}")
        yield Record(line, case)


def _counts_rows(rows: list[SheetRow], index: int) -> bool:
    """pandas writes its index as a first column without a name."""
    return index == 0 and all(cells[0].strip().isdecimal() for _, cells in rows)


def used_columns(table: Sheet, mapping: FieldMapping, problems: FileProblems) -> list[tuple[int, Slot]]:
    """Each used column's position and slot."""
    positions = {name: index for index, name in enumerate(table.header) if name}
    mapped = []
    for source, slot in mapping.sources:
        matches = (
            [source] if source in positions else [name for name in positions if name_key(name) == name_key(source)]
        )
        if len(matches) == 1:
            mapped.append((matches[0], slot))
        else:
            message = f"`fields` takes `{slot.name}` from the column `{source}`, which the header lacks"
            problems.add(table.header_line, message + nearest(source, positions))
    used = {name for name, _ in mapped}
    own, faults = mapping.unmapped([name for name in positions if name not in used], in_header=True)
    own = [(name, slot) for name, slot in own if not (slot.name == "turns" and "input" in mapping.filled)]
    taken: dict[str, str] = {}
    for name, slot in own:
        if (other := taken.setdefault(slot.name, name)) != name:
            faults[name] = f"the columns `{other}` and `{name}` both fill `{slot.name}`; keep one"
        elif doubt := _doubtful_spelling(name, slot):
            faults[name] = doubt
    for message in faults.values():
        problems.add(table.header_line, message)
    columns = [(name, slot) for name, slot in own if taken[slot.name] == name] + mapped
    if not any(slot.route[0] in ("input", "turns") for _, slot in columns):
        remedy = "a row at the top must name the columns; name one `input`, or map it: `fields: {input: COLUMN}`"
        raise problems.refusal(table.header_line, f"no column holds the input: {remedy}")
    return sorted(((positions[name], slot) for name, slot in columns), key=lambda column: len(column[1].route))


def _doubtful_spelling(name: str, slot: Slot) -> str | None:
    """An answer's field names are exact, so a header that was restyled in part no longer tells them."""
    field = slot.route[-1]
    if slot.route[0] not in ("expected", "input") or len(slot.route) == 1:
        return None
    if " " in field or (not name.startswith(slot.route[0]) and field != field.lower()):
        plain = ".".join(map(name_key, slot.route))
        exact = f"if the field is really named `{field}`, add `{slot.name}: {name}` to the file's `fields`"
        return f"letter case and spaces count in the field name of the column `{name}`; write `{plain}`, or, {exact}"
    return None
