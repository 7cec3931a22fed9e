"""The files of the new suite, gathered before any of them is written."""

import json
import os
import re
import unicodedata
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from evalveto.checks.base import Surroundings
from evalveto.checks.inline import InlineChecks
from evalveto.cli.init.promptfoo.source import Source, Unfit
from evalveto.core.files import save
from evalveto.redact.redactor import Redactor

_SUFFIXES = {"node": "mjs", "python": "py"}
_PURPOSES = {
    "app": "Fills in the prompt and calls the provider. `generation` in the config holds the provider's settings.",
    "judge": "Asks the grading provider for a verdict.",
    "assertions": "Runs an assertion that a case holds in `params`.",
}


def slug(text: str, separator: str = "-", most: int = 48) -> str:
    words = separator.join(re.findall(r"[^\W_]+", unicodedata.normalize("NFC", text).lower()))
    return words if len(words) <= most else words[: most + 1].rpartition(separator)[0] or words[:most]


def unused(name: str, taken: Any, suffix: str = "", separator: str = "-") -> str:
    names = (
        f"{name}{separator}{number}{suffix}" if number > 1 else name + suffix for number in range(1, len(taken) + 2)
    )
    return next(one for one in names if one not in taken)


class Output:
    def __init__(self, source: Source, root: Path, folder: Path, scratch: Path) -> None:
        """A new file is tried out in `scratch`."""
        self.source, self.root, self.folder, self.scratch = source, root, folder, scratch
        self.files: dict[str, str] = {}  # by path from the config's folder
        self._inline, self._surroundings = InlineChecks(), Surroundings(folder, {}, root, Redactor())
        self._checks: dict[str, Any] = {}
        self.texts: dict[str, None] = {}  # the `file://` variables that an adapter reads
        self._names: dict[str, str] = {}  # by text
        self.guarded: set[Path] = set()  # files that decide grades, though no check names them

    def from_suite(self, file: Path) -> str:
        return os.path.relpath(file, self.folder)

    def from_root(self, file: Path) -> str:
        return os.path.relpath(file, self.root)

    def add(self, stem: str, suffix: str, text: str) -> str:
        """Under a name that neither this suite nor the team has used for something else."""
        if not stem.startswith("cases/") and self._names.get(text) in self.files:
            return self._names[text]
        there = {self.from_suite(file) for file in (self.folder / stem).parent.glob("*")}
        self.files[name := unused(stem, there | self.files.keys(), suffix)] = text
        self._names[text] = name
        save(self.scratch / name, text)
        return name

    def checked(self, entry: dict[str, Any]) -> dict[str, Any]:
        """A check that the suite would refuse is left behind, rather than spoil the rest."""
        try:
            self._inline.add(entry, self._checks, self._surroundings)
        except ValueError as error:
            raise Unfit(str(error).replace(f"{self.scratch}/", "")) from None
        return entry

    def rubric_text(self, entry: dict[str, Any]) -> str:
        return str(self._checks[self._inline.add(entry, self._checks, self._surroundings)].text) + "\n"

    def with_schema(self, kind: str, schema: dict[str, Any]) -> dict[str, Any]:
        name = self.add("schemas/answer", ".json", json.dumps(schema, indent=2, ensure_ascii=False) + "\n")
        try:
            self.checked({kind: str(self.scratch / name)})
        except Unfit:
            del self.files[name]
            raise
        return {kind: name}

    def assertion_adapter(self, language: str) -> str:
        function = "javascript" if language == "node" else "python"
        return self.adapter(language, "assertions", function, {"folder": self.from_root(self.source.folder)})

    def adapter(self, language: str, job: str, function: str, settings: dict[str, Any]) -> str:
        """Its entry point. The team's text stands in it only as JSON."""
        suffix = _SUFFIXES[language]
        settings = settings | ({"texts": list(self.texts)} if self.texts and job != "judge" else {})
        if (runtime := f"adapters/runtime.{suffix}") not in self.files:
            self.files[runtime] = files(__package__).joinpath(runtime).read_text(encoding="utf-8")
        if language == "python":
            data = re.sub(r'"(?:\\.|[^"\\])*"|true|false|null', _in_python, json.dumps(settings, indent=4))
            text = f'"""{_PURPOSES[job]}"""\n\nfrom . import runtime\n\n{function} = runtime.{job}({data})\n'
        else:
            package = "promptfoo" if settings.get("provider", {}).get("kind") == "package" else None
            packages = [name for name in (package, "nunjucks" if settings.get("nunjucks") else None) if name]
            data = json.dumps({key: value for key, value in settings.items() if key != "nunjucks"}, indent=2)
            text = f"// {_PURPOSES[job]}\n" + "".join(f'import * as {name} from "{name}";\n' for name in packages)
            text += f'import {{ {job} }} from "./runtime.mjs";\n\nexport const {function} = await {job}({data}'
            text += f", {{ {', '.join(packages)} }});\n" if packages else ");\n"
        self.files[name := f"adapters/{job}.{suffix}"] = text
        return f"{name}:{function}"


def _in_python(token: re.Match[str]) -> str:
    value = json.loads(token[0])
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) and value.isprintable() else repr(value)


class Line(dict[str, Any]):
    """A mapping that is written on one line."""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def text(self, text: str) -> yaml.Node:
        is_a_number = re.fullmatch(r"-?[\d.]+([eE][-+]?\d+)?", text)
        style = '"' if is_a_number or re.search("[\x85\u2028\u2029\ufeff]", text) else "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def items(self, items: list[Any]) -> yaml.Node:
        is_short = not any(isinstance(item, dict | list) for item in items) and _fits(items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, is_short)

    def one_line(self, mapping: Line) -> yaml.Node:
        return self.represent_mapping("tag:yaml.org,2002:map", mapping, _fits(mapping))


def _fits(value: Any) -> bool:
    return len(text := json.dumps(value, ensure_ascii=False)) < 110 and "\\n" not in text


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_representer(list, _Dumper.items)
_Dumper.add_representer(Line, _Dumper.one_line)


def as_yaml(value: Any) -> str:
    text: str = yaml.dump(value, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=120)
    return text.removesuffix("...\n") if text.endswith("\n...\n") else text
