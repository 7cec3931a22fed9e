"""A prompt file: one user message or a list of messages, each a Jinja template of a case's input.

The file is parsed before anything is filled in, so a case's text can neither add a message nor run as a template.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import jinja2
from jinja2 import meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from evalveto.core import limits
from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import read_text
from evalveto.core.values import as_text
from evalveto.core.wording import citing
from evalveto.formats.declare import Strict
from evalveto.readers.convert import convert
from evalveto.readers.records import cause, parse_storable
from evalveto.readers.yaml_document import Document, parse_yaml

Messages = list[dict[str, Any]]
_QUOTES = '; text that starts with `{{` needs quotes, as in "{{ question }}"'

# How a list of messages starts in JSON, Python or YAML: only brackets, tags and comments come before its first key.
_STARTS_AS_CHAT = re.compile(
    r"""(?:\s|[-\[]|```\w*|\{%.*?%\}|\{#.*?#\}|(?:#|//)[^\n]*|["']?messages["']?\s*[:=]|\{)*+"""
    r"""(?<=[\s{])["']?(?:role|content)["']?\s*:""",
    re.S,
)
_ROLE = re.compile(r"""(?:[-{,]|\n )\s?[ \t]*+["']?role["']?\s*:\s*["']?(?:system|developer|user|assistant|\{\{)""")


class _Message(Strict):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[dict[str, Any]]
    name: str | None = None


class MissingField(ValueError):
    def __init__(self, name: Any, within: Any) -> None:
        super().__init__(f"the prompt uses `{name}`, which the input lacks")
        self.is_inner = within is not jinja2.utils.missing
        self.beside = list(within) if isinstance(within, dict) else []  # the fields of the value that lacks it


class _Missing(jinja2.UndefinedError):
    def __init__(self, message: str, cause: MissingField) -> None:
        super().__init__(message)
        self.cause = cause


class _Undefined(jinja2.StrictUndefined):
    def __init__(self, hint: str | None = None, obj: Any = jinja2.utils.missing, name: Any = None, **more: Any) -> None:
        """Jinja's own words name Python's types."""
        if hint is None and "exc" not in more:
            more = {"exc": partial(_Missing, cause=MissingField(name, obj))}
        super().__init__(hint, obj, name, **more)


def _json(value: Any, indent: int | None = None) -> str:
    def refuse(other: Any) -> str:
        str(other)  # one that is undefined raises its own error
        raise TypeError("it prints something that is no value; a method needs `()`, and a filter's items `| list`")

    return json.dumps(value, ensure_ascii=False, indent=indent, default=refuse)


def _printed(value: Any) -> str:
    return str(value) if isinstance(value, str | jinja2.Undefined) else _json(value)


class _Sandbox(ImmutableSandboxedEnvironment):
    def __init__(self) -> None:
        super().__init__(undefined=_Undefined, finalize=_printed)
        self.filters |= {"tojson": _json, "dump": _json}  # Jinja's escapes for HTML; `dump` is Nunjucks' name

    def getattr(self, obj: Any, attribute: str) -> Any:
        """`order.items` is the field, and not the method."""
        return obj[attribute] if isinstance(obj, dict) and attribute in obj else super().getattr(obj, attribute)


def _each_text(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _each_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str | jinja2.Template) else value


def _looks_like_chat(text: str) -> bool:
    return bool(_STARTS_AS_CHAT.match(text) and _ROLE.search(text) and "content" in text)


def _document(text: str, suffix: str, name: str) -> Document | None:
    """None for a file that is one message."""
    hint = _QUOTES if re.search(r":\s*\{[{%]", text) else ""
    if suffix in (".yaml", ".yml"):
        try:
            return parse_yaml(text, name)
        except SuiteError as error:
            raise SuiteError(*(one._replace(message=one.message + hint) for one in error.problems)) from None
    try:
        data = parse_storable(text)
    except ValueError as error:
        said = cause(error) + hint
        if suffix != ".json":
            if not _looks_like_chat(text):
                return None
            said = (
                f"it looks like a list of messages, but is {said}. The list is read before it is filled in, and one in "
                "YAML needs a .yaml file; to send this as one message, start it with other text"
            )
        raise SuiteError(Problem(said, name, getattr(error, "lineno", None))) from None
    is_chat = isinstance(data, list) and any(isinstance(item, dict) and "role" in item for item in data)
    is_chat = is_chat or _looks_like_chat(text)
    return Document(data, name, first_line=0) if is_chat or suffix == ".json" else None


def _messages(document: Document) -> Messages:
    if not isinstance(document.data, list):
        remedy = 'such as [{"role": "user", "content": "{{ input }}"}]; for one message, use a .txt file'
        raise SuiteError(document.problem((), f"this file must be a list of messages, {remedy}"))
    _, faults = convert(document.data, list[_Message])
    if problems := [*document.problems, *(document.problem(*fault) for fault in faults)]:
        raise SuiteError(*problems)
    if not any(message["role"] == "user" for message in document.data):
        raise SuiteError(document.problem((), 'it has no user message; add {"role": "user", "content": "{{ input }}"}'))
    return [{key: value for key, value in message.items() if value is not None} for message in document.data]


class PromptFile:
    def __init__(self, path: Path, name: str) -> None:
        """Raises SuiteError, which calls the file `name`."""
        text = read_text(path)
        document = _document(text, path.suffix.lower(), name)
        self.variables: set[str] = set()
        self._messages: Messages = []
        sandbox = _Sandbox()

        def compiled(source: str) -> jinja2.Template:
            tree = sandbox.parse(source)
            if any(True for _ in meta.find_referenced_templates(tree)):
                raise jinja2.TemplateSyntaxError("it can't include another file", 1)
            self.variables |= meta.find_undeclared_variables(tree)
            return sandbox.from_string(source)

        for number, message in enumerate(_messages(document) if document else [{"role": "user", "content": text}]):
            try:
                self._messages.append(message | {"content": _each_text(message["content"], compiled)})
            except jinja2.TemplateSyntaxError as error:
                remedy = "text that is no template goes between {% raw %} and {% endraw %}"
                said = f"not a valid template: {str(error.message).rstrip('.')}; {remedy}"
                if document:
                    raise SuiteError(document.problem((number, "content"), f"message {number + 1}: {said}")) from None
                raise SuiteError(Problem(said, name, error.lineno)) from None
        self._turn = max(at for at, message in enumerate(self._messages) if message["role"] == "user")

    def fill(self, given: Any, history: Sequence[Mapping[str, Any]] = (), chunks: Any = None) -> Messages:
        """Raises ValueError. Unless it places `history` itself, earlier turns stand before its last user message."""

        def values(asked: Any) -> dict[str, Any]:
            offered = ({"history": history} if history else {}) | ({} if chunks is None else {"chunks": chunks})
            return {"input": asked, "history": []} | (asked if isinstance(asked, dict) else {}) | offered

        messages = [_filled(message, values(given)) for message in self._messages]
        if "history" not in self.variables:
            messages[self._turn : self._turn] = [
                _filled(self._messages[self._turn], values(said["content"]))
                if said["role"] == "user"
                else {"role": said["role"], "content": as_text(said["content"])}
                for said in history
            ]
        return messages


def _filled(message: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    def pieces(template: jinja2.Template) -> Iterator[str]:
        size = 0
        for piece in template.generate(values):
            if (size := size + len(piece)) > limits.CASE_BYTES:
                raise OverflowError(f"it makes more than {limits.CASE_BYTES:,} characters")
            yield piece

    try:
        return message | {"content": _each_text(message["content"], lambda template: "".join(pieces(template)))}
    except _Missing as error:
        raise error.cause from None
    except Exception as error:  # a template's expression can raise anything
        raise ValueError(citing("the prompt can't be filled in", str(error))) from None
