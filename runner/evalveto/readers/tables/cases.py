"""A table's rows in the shape of cases."""

from collections.abc import Iterator
from typing import Any

from evalveto.core.errors import nearest
from evalveto.readers.mapping import FieldMapping, Slot, name_key
from evalveto.readers.problems import FileProblems
from evalveto.readers.records import Record
from evalveto.readers.tables.cells import Ambiguous, CellReader, column_reader
from evalveto.readers.tables.delimited import Sheet, SheetRow


def table_cases(table: Sheet, mapping: FieldMapping, problems: FileProblems) -> Iterator[Record]:
    if not table.header:
        return
    columns = _columns(table, mapping, problems)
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


def _columns(table: Sheet, mapping: FieldMapping, problems: FileProblems) -> list[tuple[int, Slot]]:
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
