"""Writes what follows from the code: schemas/, and the tables of docs/reference/. Run it as `scripts/dev.py docs`.

A page asks for one of `TABLES` with the lines `<!-- generated: NAME ARGUMENTS -->` and `<!-- end -->`.
"""

import ast
import inspect
import json
import pkgutil
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from types import ModuleType, NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

import click
import msgspec
import yaml

from evalveto import api
from evalveto.checks.inline import INLINE_KINDS, MAIN_SETTINGS
from evalveto.checks.registry import KINDS, settings_type
from evalveto.cli import COMMANDS, load_command
from evalveto.cli.schemas import schema_files
from evalveto.core import limits, rules
from evalveto.formats import results, retrieval
from evalveto.formats.app import EntryPoint
from evalveto.formats.config import Config
from evalveto.formats.declare import Loosens, Strict, effects
from evalveto.formats.report import Policy
from evalveto.metrics.catalog import MEANINGS, standard_metrics

ROOT = Path(__file__).resolve().parents[1]
REGION = re.compile(r"(?ms)^(<!-- generated: ([^\n]+) -->)\n.*?^<!-- end -->$")
undescribed: set[str] = set()


def described(name: str, text: str | None) -> str:
    if not text:
        undescribed.add(name)
    return text or ""


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Without the columns that are empty throughout."""
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    head, *body = (
        "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row) + " |"
        for row in zip(*columns, strict=True)
    )
    return "\n".join([head, "|---" * len(columns) + "|", *body])


def listed(words: Iterable[str], last: str = "and") -> str:
    *others, final = dict.fromkeys(words)
    return f"{', '.join(others)} {last} {final}" if others else final


def code(value: object) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


# Records and their fields

TYPE_NAMES = {str: "text", int: "integer", float: "number", bool: "boolean", Any: "any"}
APPROVALS = {
    Loosens.ON_ANY_CHANGE: "On any change",
    Loosens.WHEN_LOWER: "If lowered or removed",
    Loosens.WHEN_HIGHER: "If raised or removed",
    Loosens.WHEN_REMOVED: "Unless you only add",
    Loosens.WHEN_ADDED: "Unless you only remove",
    Loosens.NEVER: "No",
}
SWITCHES = {Loosens.WHEN_LOWER: "If turned off", Loosens.WHEN_HIGHER: "If turned on"}
# For these, and the keys under them, the guard has rules of its own in place of what the field declares.
GUARDED_APART = {
    "suite.case_files": "If a case changes or goes",
    "suite.default_checks": "If a case loses a check",
    "app.prompts": "If you remove one and `app.ignore` is set",
    "judge.pairwise": "If relaxed, reworded or removed",
    "retrieval.fixtures": "If a fixture changes",
    "retrieval.mode": "Unless it becomes `both`",
    "thresholds": "[If relaxed](guard.md#what-needs-approval)",
    "profiles": "If a case is taken out",
    "prices": "If `cost` has a threshold",
    "tags": "[If a threshold names the tag](guard.md#what-needs-approval)",
    "expected": "[Unless it gets stricter](guard.md#what-needs-approval)",
    "quarantine": "If begun or extended",
    "known_failure": "If added",
}


class Field(NamedTuple):
    name: str
    hint: Any
    default: str
    meaning: str
    loosens: Loosens


def fields_of(record: Any) -> list[Field]:
    hints, found = get_type_hints(record, include_extras=True), []
    for field in msgspec.structs.fields(record):
        notes = [meta.description for meta in getattr(hints[field.name], "__metadata__", ()) if meta.description]
        meaning = described(f"{record.__name__}.{field.name}", notes[-1] if notes else None)
        is_blank = field.default in (None, (), "", msgspec.UNSET, msgspec.NODEFAULT)
        default = "required" if field.required else "" if is_blank else code(field.default)
        found.append(Field(field.encode_name, hints[field.name], default, meaning, effects(record)[field.name].loosens))
    return found


def type_name(hint: Any, record_name: Callable[[Any], str] = lambda _: "mapping") -> str:
    origin, inner = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return type_name(inner[0], record_name)
    if origin is Literal:
        return listed(map(code, inner), "or")
    if origin in (Union, UnionType):
        kept = (
            one for one in inner if one not in (NoneType, msgspec.UnsetType) and not (one is int and float in inner)
        )
        return listed((type_name(one, record_name) for one in kept), "or")
    if origin is tuple and ... not in inner:
        return f"two {type_name(inner[0])}s"
    if origin in (list, tuple):
        return "list" if inner[0] is Any else f"list of {type_name(inner[0], record_name)}"
    if origin is dict:
        value = type_name(inner[1], record_name)
        return "mapping" if value in ("any", "mapping") else f"mapping to {value}"
    return record_name(hint) if isinstance(hint, msgspec.StructMeta) else TYPE_NAMES.get(hint, hint.__name__)


def records_in(hint: Any, step: str = "") -> Iterator[tuple[str, Any]]:
    """Each with the step of a path that leads to it."""
    if isinstance(hint, msgspec.StructMeta):
        yield step, hint
    step += {list: "[]", tuple: "[]", dict: ".NAME"}.get(get_origin(hint), "")
    for inner in get_args(hint):
        yield from records_in(inner, step)


def flattened(fields: list[Field], seen: set[Any]) -> Iterator[Field]:
    """Nested fields get dotted names. A record is spelt out once, and without the fields that its parent has too."""
    for field in fields:
        yield field
        for step, record in records_in(field.hint):
            if record not in seen:
                seen.add(record)
                own = [inner for inner in fields_of(record) if step != "[]" or inner not in fields]
                for inner in flattened(own, seen):
                    loosens = Loosens.NEVER if field.loosens is Loosens.NEVER else inner.loosens
                    yield inner._replace(name=f"{field.name}{step}.{inner.name}", loosens=loosens)


def approval(field: Field) -> str:
    for key, rule in GUARDED_APART.items():
        if re.match(rf"{re.escape(key)}\b", field.name):
            return rule
    if field.loosens is Loosens.ON_ANY_CHANGE and any(
        f.loosens is not field.loosens for f in flattened([field], set())
    ):
        return "It depends on the key"
    if type_name(field.hint) == "boolean" and field.loosens in SWITCHES:
        return SWITCHES[field.loosens]
    return APPROVALS[field.loosens].removesuffix(" or removed" if field.default else "")


def keys_table(fields: Iterable[Field], approve: Callable[[Field], str] = approval, prefix: str = "") -> str:
    rows = [(code(f.name.removeprefix(prefix)), type_name(f.hint), f.default, f.meaning, approve(f)) for f in fields]
    return table(("Key", "Type", "Default", "Meaning", "Needs approval"), rows)


def record_named(name: str) -> Any:
    return pkgutil.resolve_name(f"evalveto.{name}")


def keys(name: str, *left_out: str) -> str:
    """Of a record that users write. The records that are left out have tables of their own."""
    fields = flattened(fields_of(record_named(name)), set(map(record_named, left_out)))
    return keys_table(fields, approval if name.endswith((":Case", "Expectation")) else lambda _: "")


def contract() -> str:
    def approve(field: Field) -> str:
        free = "Unless you only add a rule" if field.name == "rules" else APPROVALS[Loosens.ON_ANY_CHANGE]
        return "No" if field.loosens is Loosens.NEVER else free

    return keys_table(flattened(fields_of(record_named("formats.agent:Contract")), set()), approve)


def config() -> str:
    seen: set[Any] = {EntryPoint}  # its keys are those of `app`
    sections = []
    for section in fields_of(Config):
        _, *fields = flattened([section], seen)
        fields = [field for field in fields if field.name != "judge.http"]  # it is refused
        body = keys_table(fields, prefix=f"{section.name}.") if fields else "[Checks](checks.md) has the keys."
        sections.append(paragraphs(f"### `{section.name}`", section.meaning, body))
    return paragraphs(*sections)


def stored(name: str) -> str:
    """A record that evalveto writes, and a section for each record inside it."""
    records, sections = [record_named(name)], []

    def link(record: Any) -> str:
        return "mapping" if issubclass(record, Strict) else f"[{record.__name__}](#{record.__name__.lower()})"

    for record in records:
        fields = fields_of(record)
        for _, inner in (found for field in fields for found in records_in(field.hint)):
            records += [inner] * (inner not in records and not issubclass(inner, Strict))
        rows = [(code(field.name), type_name(field.hint, link), field.meaning) for field in fields]
        form = "It is written as a list of these values." * record.__struct_config__.array_like
        sections.append(paragraphs(f"### {record.__name__}", form, table(("Field", "Type", "Meaning"), rows)))
    return paragraphs(*sections)


# Checks

CHECKS = KINDS | INLINE_KINDS
SHARED_SETTINGS = {
    field.name: field
    for name in ("checks.answer.comparisons:TextSettings", "checks.answer.budgets:BudgetSettings")
    for field in fields_of(record_named(name))
}


def shared_settings() -> str:
    return keys_table(SHARED_SETTINGS.values())


def settings(kind: str) -> str:
    fields = [field for field in fields_of(settings_type(CHECKS[kind])) if field.name != "advisory"]
    own = [field for field in fields if field != SHARED_SETTINGS.get(field.name)]
    shared = [code(field.name) for field in fields if field not in own]
    remarks = [f"Its main setting is `{MAIN_SETTINGS[kind]}`."] if MAIN_SETTINGS.get(kind, kind) != kind else []
    remarks += [f"Of the [shared settings](checks.md#shared-settings), it takes {listed(shared)}."] if shared else []
    return paragraphs(keys_table(flattened(own, set())) if own else "", " ".join(remarks))


# The command line, the action and the Python API


def option_row(option: click.Option, context: click.Context) -> tuple[str, str, str]:
    value = "" if option.is_flag else option.make_metavar(context).strip("[]").replace("INTEGER RANGE", "N")
    if isinstance(option.type, click.Choice) and len(option.type.choices) > 4:
        value = "NAME"
    default = option.get_help_extra(context).get("default")
    meaning = described(f"{context.command.name} {option.opts[0]}", option.help)
    flags = " / ".join([option.opts[0], *option.secondary_opts])
    return code(f"{flags} {value}".strip()), "required" if option.required else default or "", meaning


def commands() -> str:
    """An option that several commands have alike is described once."""
    contexts = {name: click.Context(load_command(name)) for name in COMMANDS}
    options = {
        name: [option_row(p, context) for p in context.command.params if isinstance(p, click.Option) and not p.hidden]
        for name, context in contexts.items()
    }
    counts = Counter(row for rows in options.values() for row in rows)
    shared = [row for row, count in counts.items() if count > 2]
    header, sections = ("Option", "Default", "Meaning"), []
    for name, context in contexts.items():
        usage = " ".join(["evalveto", name, *context.command.collect_usage_pieces(context)])
        own = [row for row in options[name] if row not in shared]
        others = [code(row[0].strip("`").split()[0]) for row in options[name] if row in shared]
        sections += [
            f"## `{name}`",
            code(usage),
            inspect.cleandoc(described(name, context.command.help)).replace("\b\n", ""),
            table(header, own) if own else "",
            f"Of the [shared options](#shared-options), it takes {listed(others)}." if others else "",
        ]
    return paragraphs(*sections, "## Shared options", table(header, shared))


def action(part: str) -> str:
    entries = yaml.safe_load((ROOT / "action.yml").read_bytes())[part].items()
    rows = [(code(name), code(it["default"]) if it.get("default") else "", it["description"]) for name, it in entries]
    return table((part.title().removesuffix("s"), "Default", "Meaning"), rows)


def python_api() -> str:
    options = {option.name: option for option in load_command("run").params if isinstance(option, click.Option)}
    rows = [
        (code(name), code(repr(parameter.default)), code(options[name].opts[0]), options[name].help or "")
        for name, parameter in inspect.signature(api.run).parameters.items()
    ]
    return table(("Argument", "Default", "Option", "Meaning"), rows)


# Names and constants


def commented(module: ModuleType) -> Iterator[tuple[str, Any, str]]:
    """A module's constants, each with the comment at the end of its line."""
    source = inspect.getsource(module)
    for node in ast.parse(source).body:
        if isinstance(node, ast.Assign) and isinstance(name := node.targets[0], ast.Name):
            yield name.id, getattr(module, name.id), source.splitlines()[node.lineno - 1].partition("  # ")[2]


def rule_names() -> str:
    found = [
        *commented(rules),
        *(entry for entry in commented(results) if entry[0] in ("REMEMBERED", "REPLAY")),
        *(entry for entry in commented(retrieval) if entry[0] == "RETRIEVAL"),
    ]
    rows = [(code(value), described(f"rules.{name}", note)) for name, value, note in found if isinstance(value, str)]
    return table(("Rule", "Meaning"), sorted(rows))


def stated_limits() -> str:
    def amount(name: str, value: int) -> str:
        if name.endswith("_SECONDS"):
            return f"{value / 86_400:g} days"
        if name.endswith("_CHARACTERS"):
            return f"{value:,} characters"
        unit, size = ("MB", limits.MEGABYTE) if value >= limits.MEGABYTE else ("kB", 1000)
        return f"{value / size:,g} {unit}" if name.endswith("_BYTES") else f"{value:,}"

    found = [entry for entry in commented(limits) if isinstance(entry[1], int) and entry[0] != "MEGABYTE"]
    notes = [(amount(name, value), *described(f"limits.{name}", note).partition(". ")) for name, value, note in found]
    return table(("What", "Limit", "Past the limit"), [(what, limit, past) for limit, what, _, past in notes])


def metrics() -> str:
    for name in standard_metrics(Policy()):
        described(f"the metric {name}", MEANINGS.get(name))
    return table(("Metric", "Meaning"), [(code(name), meaning) for name, meaning in MEANINGS.items()])


TABLES: dict[str, Callable[..., str]] = {
    make.__name__: make
    for make in (
        *(keys, contract, config, stored, settings, shared_settings),
        *(commands, action, python_api, rule_names, stated_limits, metrics),
    )
}


def generated() -> dict[Path, str]:
    """What each file should hold."""

    def fill(region: re.Match[str]) -> str:
        name, *arguments = region[2].split()
        return paragraphs(region[1], TABLES[name](*arguments), "<!-- end -->")

    pages = {page: REGION.sub(fill, page.read_text("utf-8")) for page in ROOT.glob("docs/reference/*.md")}
    return pages | {ROOT / "schemas" / name: text for name, text in schema_files().items()}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, "utf-8")
    sys.exit(f"The code has no description of {listed(sorted(undescribed))}." if undescribed else 0)
