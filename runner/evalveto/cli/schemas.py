"""JSON Schemas of the config, the cases and the report. `python -m evalveto.cli.schemas FOLDER` writes them."""

import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from evalveto.checks.base import Settings
from evalveto.checks.custom import CustomSettings
from evalveto.checks.inline import INLINE_KINDS, MAIN_SETTINGS
from evalveto.checks.registry import KINDS, settings_type
from evalveto.core.files import write_atomically
from evalveto.formats.case import Case
from evalveto.formats.config import Config
from evalveto.formats.report import Report

Schema = dict[str, Any]


def _components(*kinds: Any) -> tuple[list[Schema], Schema]:
    references, definitions = msgspec.json.schema_components(kinds, ref_template="#/$defs/{name}")
    return list(references), definitions


def _document(title: str, body: Schema, definitions: Schema) -> Schema:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": title, **body, "$defs": definitions}


def _or_empty(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "null"}]}


def _nulls_count_as_absent(definitions: Schema) -> None:
    for definition in definitions.values():
        fields = definition.get("properties", {})
        for name, field in fields.items():
            takes_null = {"type": "null"} in field.get("anyOf", ()) or not field.keys() - {"description", "default"}
            if name not in definition.get("required", ()) and not takes_null:
                notes = {key: field.pop(key) for key in ("description", "default") if key in field}
                fields[name] = notes | _or_empty(field)


def config_schema() -> Schema:
    types = {name: settings_type(kind) for name, kind in KINDS.items()}
    (config, plain, custom, *references), definitions = _components(Config, Settings, CustomSettings, *types.values())
    settings = dict(zip(types, references, strict=True))
    for reference in (custom, *references):
        definitions[reference["$ref"].rpartition("/")[2]]["properties"]["type"] = {
            "description": "The kind of check.",
            "enum": list(KINDS),
        }
    by_type = [
        {"if": {"properties": {"type": {"const": name}}}, "then": reference} for name, reference in settings.items()
    ]
    definitions["OwnCheck"] = {
        "description": "A built-in kind under another name, or the suite's own code.",
        "type": "object",
        "properties": {"type": {"enum": list(KINDS)}, "python": {"type": "string"}, "node": {"type": "string"}},
        "if": {"anyOf": [{"required": ["python"]}, {"required": ["node"]}]},
        "then": custom,
        "else": {"allOf": by_type},
        "required": [],
    }

    def entry(by_name: Schema) -> Schema:
        is_own = {"anyOf": [{"required": [key]} for key in ("type", "python", "node")]}
        return _or_empty({"type": "object", "if": is_own, "then": {"$ref": "#/$defs/OwnCheck"}, "else": by_name})

    definitions["Config"]["properties"]["checks"] |= {
        "properties": {name: entry(reference) for name, reference in settings.items()},
        "additionalProperties": entry(plain),  # a rubric's check takes only `advisory`
    }
    _nulls_count_as_absent(definitions)
    return _document("evalveto config", config, definitions)


def _inline_check(kind: str, settings: Schema, definitions: Schema) -> Schema:
    """Further settings may stand beside the kind."""
    place = f"{settings['$ref']}/properties"
    beside = {name: {"$ref": f"{place}/{name}"} for name in definitions[place.split("/")[2]]["properties"]}
    value = [{"not": {"type": "object"}}] if kind in MAIN_SETTINGS else [{"type": "null"}]
    return {
        "type": "object",
        "properties": beside | {kind: {"anyOf": [settings, *value]}},
        "required": [kind],
        "additionalProperties": False,
    }


def cases_schema() -> Schema:
    (case, *settings), definitions = _components(Case, *map(settings_type, INLINE_KINDS.values()))
    definitions["InlineCheck"] = {
        "description": "{KIND: SETTINGS}, or {KIND: VALUE} for the kind's main setting.",
        "anyOf": [
            _inline_check(kind, reference, definitions) for kind, reference in zip(INLINE_KINDS, settings, strict=True)
        ],
    }
    for holder in ("Case", "Turn"):
        checks = definitions[holder]["properties"]["checks"]
        checks["items"] = {"anyOf": [checks["items"], {"$ref": "#/$defs/InlineCheck"}]}
    own = definitions["Case"]
    own["properties"]["id"]["type"] = ["string", "integer"]
    own["properties"]["id"].pop("default", None)
    own["anyOf"] = [{"required": ["input"]}, {"required": ["turns"]}]
    _nulls_count_as_absent(definitions)
    body = {
        "description": "One case, as on a line of a JSONL file, or a list of them, as in a JSON or YAML file.",
        "anyOf": [case, {"type": "array", "items": case}],
    }
    return _document("evalveto cases", body, definitions)


def report_schema() -> Schema:
    (report,), definitions = _components(Report)
    return _document("evalveto report", report, definitions)


def schema_files(indent: int | None = 1) -> dict[str, str]:
    schemas = {"config": config_schema(), "cases": cases_schema(), "report": report_schema()}
    return {
        f"{name}.schema.json": json.dumps(msgspec.to_builtins(schema), indent=indent, ensure_ascii=False) + "\n"
        for name, schema in schemas.items()
    }


if __name__ == "__main__":
    for file_name, content in schema_files().items():
        write_atomically(Path(sys.argv[1], file_name), content)
