"""The config's prompts, and whether `app.prompt` would send what promptfoo sends."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from evalveto.cli.init.promptfoo.adapters.runtime import as_messages, chat_in, each_text, is_included, parts_of
from evalveto.cli.init.promptfoo.source import FILE, Code, Place, Source, Unfit, code_in, is_file, listed
from evalveto.cli.init.promptfoo.templates import render
from evalveto.core.errors import SuiteError
from evalveto.core.files import read_text
from evalveto.core.values import leaves
from evalveto.readers.prompt import PromptFile
from evalveto.readers.yaml_document import parse_yaml

_TEXT_SUFFIXES = (".txt", ".md", ".j2", ".json", ".yaml", ".yml")
_PATH = re.compile(r"file://.+|[^\s{]+\.(txt|md|j2|jsonl?|ya?ml|csv|py|[mc]?[jt]s)(:[\w$.]+)?")


@dataclass
class Prompt:
    place: Place
    names: list[str]  # by which a test or a provider may ask for it
    config: dict[str, Any] = field(default_factory=dict)
    text: str = ""  # a list of messages is JSON here
    file: Path | None = None  # the team's own, where it holds this prompt alone
    function: Code | None = None
    unfit: str | None = None
    is_yaml: bool = False
    part: tuple[Path, int] | None = None  # a file that holds several, and this one's number there

    @property
    def includes(self) -> list[str]:
        return [text for text in leaves(chat_in(self.text)) if is_included(text)]

    def templates(self, source: Source) -> list[str]:
        chat = chat_in(self.text)
        for text in filter(is_file, leaves(chat)):
            if not is_included(text):
                source.note(self.place, "a message has more text after `file://`, so promptfoo sends it as it is too")
            elif not source.matches(text):
                source.note(self.place, f"{text} names no file; the suite needs it to run")
        return [self.text] if chat is None else [text for text in leaves(_whole(source, chat)) if isinstance(text, str)]

    def filled(self, source: Source, variables: dict[str, Any]) -> str:
        if self.function:
            raise Unfit("the prompt is made by code")
        if (chat := chat_in(self.text)) is None:
            return render(self.text, variables)
        filled = each_text(_whole(source, chat), lambda text: render(text, variables))
        return json.dumps(filled, indent=2, ensure_ascii=False)

    def is_sent_alike(self, source: Source, file: Path, inputs: list[dict[str, Any]]) -> bool:
        """Whether `app.prompt`, given `file`, makes promptfoo's messages for each input, but for outer white space."""
        if self.function or self.unfit or self.includes:
            return False
        if "{%" in self.text and any(value in ([], {}) for one in inputs for value in one.values()):
            return False  # to Nunjucks they are true
        try:
            ours = PromptFile(file, file.name)
            return (
                bool(ours.variables - {"history"})
                and "chunks" not in ours.variables
                and all(
                    each_text(ours.fill(one), str.strip) == each_text(as_messages(self.filled(source, one)), str.strip)
                    for one in inputs
                )
            )
        except (SuiteError, Unfit, ValueError):
            return False


def _whole(source: Source, chat: Any) -> Any:
    return each_text(chat, lambda text: _included(source, text) if is_included(text) else text)


def _included(source: Source, reference: str) -> str:
    return "".join(map(read_text, source.matches(reference)[:1]))


def read_prompts(source: Source) -> list[Prompt]:
    written, prompts = source.followed(source.config.get("prompts")) or ["{{prompt}}"], []
    if isinstance(written, dict):
        written = [
            source.placed({"raw": raw, "label": label}, source.at(written, raw)) for raw, label in written.items()
        ]
    for index, entry in enumerate(map(source.followed, listed(written))):
        place = source.at(written, index) if isinstance(written, list) else source.at(source.config, "prompts")
        entry = {"raw": entry} if isinstance(entry, str) else entry
        if not isinstance(entry, dict) or not isinstance(raw := entry.get("raw") or entry.get("id"), str):
            raise place.error("a prompt must be text, a file's name, or a mapping with `raw` or `id`")
        source.note_keys(entry, {"raw", "id", "label", "config", "display"}, "the prompt's key")
        names = [str(entry[key]) for key in ("label", "id") if entry.get(key)]
        prompt = Prompt(source.at(entry) if names else place, names, source.mapping(entry, "config"))
        if re.match(r"exec:|(langfuse|portkey|helicone)://", raw):
            prompts.append(replace(prompt, unfit="it comes from a program or a service; save it as a file"))
        elif _PATH.fullmatch(raw):
            prompts += _in_files(source, prompt, raw)
        else:
            prompts.append(_with_text(replace(prompt, names=names or [raw]), raw))
    return prompts


def _with_text(prompt: Prompt, text: str, is_yaml: bool = False) -> Prompt:
    if is_yaml or text.lstrip().startswith("- role:"):
        try:
            text = json.dumps(parse_yaml(text, "").data, indent=2, ensure_ascii=False)
        except SuiteError:
            return replace(prompt, unfit="it is no YAML until it is filled in; put its templates in quotes")
        return replace(prompt, text=text, is_yaml=True)
    return replace(prompt, text=text)


def _in_files(source: Source, prompt: Prompt, raw: str) -> Iterator[Prompt]:
    code = code_in(FILE + raw.removeprefix(FILE))
    if not (files := source.matches(code.file if code else raw)):
        yield replace(prompt, unfit=f"{raw} names no file")
    for file in files:
        named = replace(prompt, names=[*prompt.names, source.relative(file)])
        if code:
            yield replace(named, function=code._replace(file=source.relative(file)))
        elif file.suffix not in _TEXT_SUFFIXES:
            yield replace(named, unfit=f"a prompt's file must end in {', '.join(_TEXT_SUFFIXES)}, or be code")
        elif file.suffix == ".txt":
            parts = parts_of(read_text(file))
            is_alone = parts == [read_text(file).strip()]
            for number, part in enumerate(parts, 1):
                yield _with_text(replace(named, file=file) if is_alone else replace(named, part=(file, number)), part)
        else:
            yield _with_text(replace(named, file=file), read_text(file), file.suffix in (".yaml", ".yml"))
