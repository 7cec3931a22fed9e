"""The config's tests, wherever they stand, each with its defaults and one value for each variable."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from evalveto.cli.init.promptfoo.adapters.runtime import as_json
from evalveto.cli.init.promptfoo.assertions import from_cell
from evalveto.cli.init.promptfoo.source import DATA_SUFFIXES, FILE, Place, Source, Unfit, code_in, is_file, listed
from evalveto.cli.init.promptfoo.templates import is_template, names_in, render
from evalveto.core import limits
from evalveto.core.errors import SuiteError
from evalveto.core.files import display_path, read_text
from evalveto.readers.problems import FileProblems
from evalveto.readers.records import TABLE_SUFFIXES, each_record

LEFT_OUT = "test left out"
COPIED = "a variable's file is copied into the case, so edit it there from now on"
_KEYS = {"name", "description", "vars", "assert", "options", "threshold", "metadata", "prompts", "providers"}
_OPTIONS = {"provider", "transform", "postprocess", "prefix", "suffix", "disableDefaultAsserts", "disableVarExpansion"}
_ANOTHER_CALL = {
    "provider": "it has a provider of its own",
    "providerOutput": "it has a fixed `providerOutput`, and so doesn't test the app",
    "transformVars": "`transformVars` is code, which the import doesn't run",
}
# A variable's file is part of the app where its name says so, or where every test has it.
_PART_OF_THE_PROMPT = re.compile(r"prompt|system|skill|instruction|agent|persona|rules|template", re.IGNORECASE)


_GIVES_A_VALUE = re.compile(r"\bget_var\b|\bmodule\.exports\b|\bexport default\b")


@dataclass
class Test:
    place: Place
    file: Path | None  # None in the config itself
    written: dict[str, Any]  # as it stands there
    settings: dict[str, Any] = field(default_factory=dict)  # with the defaults
    vars: dict[str, Any] = field(default_factory=dict)  # with the text of files
    live: dict[str, str] = field(default_factory=dict)  # variables whose file each side reads for itself

    @property
    def options(self) -> dict[str, Any]:
        options: dict[str, Any] = self.settings["options"]
        return options

    @property
    def transform(self) -> Any:
        return self.options.get("transform") or self.options.get("postprocess")


def default_test(source: Source) -> dict[str, Any]:
    if is_file(name := source.config.get("defaultTest")):
        source.config["defaultTest"] = source.load(
            _files(source, str(name), source.at(source.config, "defaultTest"))[0]
        )
    return source.mapping(source.config, "defaultTest")


def read_tests(source: Source) -> list[Test]:
    config, default = source.config, default_test(source)
    found = [(test, [default, test.written]) for test in _listed(source, config, "tests")]
    for scenario in _listed(source, config, "scenarios"):
        source.note_keys(scenario.written, {"description", "config", "tests"}, "the scenario's key")
        tests = list(_listed(source, scenario.written, "tests")) or [replace(scenario, written={})]
        for data, test in product(_listed(source, scenario.written, "config"), tests):
            found.append((replace(test, file=None), [default, data.written, test.written]))
    if not (config.get("tests") or config.get("scenarios")):
        if not default.get("vars"):
            raise source.top.error("it has no `tests`; if a command or `redteam` supplies them, list their file there")
        found.append((Test(source.at(default), None, {}), [default]))
    tests = []
    for test, layers in found:
        with source.or_noted(test.place, LEFT_OUT):
            test.settings = _merged(source, layers, test.file)
            tests += _expanded(source, test)
        if len(tests) > limits.CASES:
            raise test.place.error(f"more tests than the limit of {limits.CASES:,}; split the config")
    return _with_values(source, tests)


def _files(source: Source, name: str, place: Place, *folders: Path) -> list[Path]:
    if not (files := source.matches(name, *folders)):
        raise place.error(f"{name} names no file")
    return files


def _listed(source: Source, container: dict[str, Any], key: str) -> Iterator[Test]:
    entries = listed(source.followed(container.get(key)))
    for index, entry in enumerate(map(source.followed, entries)):
        place = source.at(entries, index) if entries is container.get(key) else source.at(container, key)
        name = entry.get("path") if isinstance(entry, dict) else entry
        if name is None and isinstance(entry, dict):
            yield Test(place, None, entry)
        elif not isinstance(name, str):
            raise place.error(f"each of `{key}` must be a mapping, or the name of a file")
        elif code_in(FILE + name.removeprefix(FILE)) or re.match(r"(?!file)\w+://", name):
            source.note(place, f"tests left out: those of {name} come from code or a service; save them as a file")
        else:
            for file in _files(source, name, place):
                yield from _in_file(source, file)


def _in_file(source: Source, file: Path) -> Iterator[Test]:
    if file.suffix in DATA_SUFFIXES:
        rows = listed(source.load(file))
        for index, row in enumerate(map(source.followed, rows)):
            place = source.at(row) if isinstance(row, dict) else source.at(rows, index)
            if is_file(row) and (others := _files(source, row, place, source.folder, file.parent)) != [file]:
                yield from (test for other in others for test in _in_file(source, other))
            elif isinstance(row, dict) and row.keys() & (_KEYS | {"config", *_ANOTHER_CALL}):
                yield Test(place, file, row)
            else:
                raise place.error("a test must be a mapping with `vars` or `assert`")
        return
    with FileProblems(display_path(file)) as problems:
        records = list(each_record(file, problems))
    if problems:
        raise SuiteError(*problems)
    for record in records:
        place = Place(problems.name, record.line)
        row = _from_row(source, record.data, place) if file.suffix.lower() in TABLE_SUFFIXES else record.data
        yield Test(place, file, source.placed(row, place))


def _from_row(source: Source, row: dict[str, str], place: Place) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {}}
    thresholds = {}
    for column, cell in row.items():
        if not (column := column.strip()).startswith("__"):
            test["vars"] |= {column: cell} if column or cell else {}
        elif not cell.strip():
            continue
        elif column.startswith("__expected"):
            test.setdefault("assert", []).append(from_cell(cell.strip()))
        elif column in ("__prefix", "__suffix"):
            test.setdefault("options", {})[column[2:]] = cell
        elif column in ("__description", "__providerOutput"):
            test[column[2:]] = cell
        elif column == "__threshold":
            test["threshold"] = _number(cell, place)
        elif column.startswith("__metadata:"):
            name = column.partition(":")[2]
            value = [item.strip() for item in cell.split(",")] if name.endswith("[]") else cell
            test.setdefault("metadata", {})[name.removesuffix("[]")] = value
        elif found := re.fullmatch(r"__config:__expected(\d*):threshold", column):
            thresholds[int(found[1] or 1) - 1] = _number(cell, place)
        else:
            source.note(place._replace(line=1), f"not imported: the column `{column}`")
    for index, assertion in enumerate(test.get("assert", ())):
        assertion |= {"threshold": thresholds[index]} if index in thresholds else {}
    return test


def _number(cell: str, place: Place) -> float:
    if not re.fullmatch(r"\d+\.?\d*|\.\d+", cell.strip()):
        raise place.error("a threshold must be a number, such as 0.8")
    return float(cell)


def _merged(source: Source, layers: list[dict[str, Any]], file: Path | None) -> dict[str, Any]:
    merged: dict[str, Any] = {"vars": {}, "options": {}, "metadata": {}, "assert": []}
    for layer in layers:
        options = source.mapping(layer, "options")
        for key, reason in _ANOTHER_CALL.items():
            if (options if key == "transformVars" else layer).get(key):
                raise Unfit(reason)
        source.note_keys(layer, _KEYS, "the test's key")
        source.note_keys(options, _OPTIONS, "the test's option")
        if isinstance(layer.get("vars"), str | list):
            place, folders = source.at(layer, "vars"), [(file or source.path).parent, source.folder]
            files = [one for name in listed(layer["vars"]) for one in _files(source, str(name), place, *folders)]
            variables = {k: v for one in files for k, v in source.mapping({"vars": source.load(one)}, "vars").items()}
        else:
            variables = source.mapping(layer, "vars")
        source.require(layer, {"threshold": int | float})
        source.require(options, {"transform": str, "postprocess": str})
        merged = (
            merged
            | {key: value for key, value in layer.items() if value is not None}
            | {"vars": merged["vars"] | variables, "options": merged["options"] | options}
            | {"metadata": merged["metadata"] | source.mapping(layer, "metadata")}
            | {
                "assert": ([] if options.get("disableDefaultAsserts") else merged["assert"])
                + _assertions(source, layer)
            }
        )
    return merged


def _assertions(source: Source, layer: dict[str, Any]) -> list[dict[str, Any]]:
    found = []
    for entry in map(source.followed, listed(source.followed(layer.get("assert")))):
        for one in map(source.followed, listed(source.content(entry) if is_file(entry) else entry)):
            if not isinstance(one, dict) or not isinstance(one.get("type"), str):
                place = source.at(one) if isinstance(one, dict) else source.at(layer, "assert")
                raise place.error("an assertion must be a mapping with a `type`")
            source.require(one, {"threshold": int | float, "weight": int | float, "transform": str})
            if one["type"] == "assert-set":
                one["assert"] = _assertions(source, one)
            found.append(one)
    return found


def _expanded(source: Source, test: Test) -> list[Test]:
    """A list of texts, or a glob, makes a test for each."""
    choices = []
    for name, value in test.settings["vars"].items():
        if test.options.get("disableVarExpansion"):
            choices.append([value])
        elif is_file(value) and len(files := source.matches(value)) > 1:
            choices.append([f"{FILE}{file}" for file in files])
        else:
            choices.append(value if isinstance(value, list) and value and isinstance(value[0], str) else [value])
        if prod(map(len, choices)) > limits.CASES:
            raise test.place.error(f"with `{name}`, its lists make more tests than the limit of {limits.CASES:,}")
    return [replace(test, vars=dict(zip(test.settings["vars"], values, strict=True))) for values in product(*choices)]


def _with_values(source: Source, tests: list[Test]) -> list[Test]:
    first = tests[0].vars if len(tests) > 1 else {}
    shared = {name for name, value in first.items() if is_file(value) and all(t.vars.get(name) == value for t in tests)}
    kept = []
    for test in tests:
        with source.or_noted(test.place, LEFT_OUT):
            for name, value in test.vars.items():
                if is_file(value):
                    test.vars[name] = _file_value(source, test, name, name in shared)
                elif isinstance(value, str):
                    test.vars[name] = value.removesuffix("\n")
            for _ in range(5):  # a variable may use another that uses a third
                test.vars = {name: _filled(value, test.vars) for name, value in test.vars.items()}
            kept.append(test)
    return kept


def _file_value(source: Source, test: Test, name: str, is_shared: bool) -> str:
    if not (files := source.matches(reference := test.vars[name])):
        raise Unfit(f"{reference} names no file")
    file, relative = files[0], source.relative(files[0])
    try:
        if file.suffix in (".yaml", ".yml"):
            text = as_json(source.load(file))
        else:
            text = read_text(file, limits.CASE_BYTES).strip()
            if code_in(reference) and _GIVES_A_VALUE.search(text):
                raise Unfit(f"the variable `{name}` comes from code, which the import doesn't run")
        if is_shared or _PART_OF_THE_PROMPT.search(f"{name} {relative}"):
            test.live[name] = FILE + relative
            return text
    except SuiteError as error:
        raise Unfit(f"the variable `{name}` needs a text file: {error}") from None
    source.note(test.place, COPIED)
    return text


def _filled(value: Any, variables: dict[str, Any]) -> Any:
    if not is_template(value):
        return value
    try:
        names = names_in(value)
    except Unfit:
        return value
    if names <= {*variables, "env"} and names:
        return render(value, variables)
    return re.sub(
        r"\{\{\s*(\w+)\s*\}\}", lambda one: render(one[0], variables) if one[1] in variables else one[0], value
    )
