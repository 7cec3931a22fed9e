"""An app's tools that look like writes, where to patch them, and what a patched function may be said to return."""

import ast
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from evalveto.cli.init.callees import Callee, Callees
from evalveto.cli.init.source import Function, Source, assignments, last_name, python_trees

_WRITES = re.compile(
    r"add|approve|book|buy|cancel|charge|close|create|delete|deploy|drop|email|escalate|insert|issue|modify|notify|open"
    r"|pay|place|post|process|publish|purchase|refund|remove|reschedule|reserve|reset|save|schedule|send|set|submit"
    r"|transfer|update|upload|upsert|write"
)
_READS = re.compile(r"check|describe|fetch|find|get|is|has|list|load|look|lookup|query|read|retrieve|search|show|view")
_NO_EFFECT = re.compile(r"client|connection|details|engine|history|info|model|numbers|policy|prompt|session|status")
_COUNTS = re.compile("(?i)amount|balance|cents|count$|days|price|quantity|total")
_RECORD = {"id": "example-1", "status": "ok"}
_SAMPLES = {"str": "ok", "string": "ok", "bool": True, "boolean": True, "int": 1, "float": 1, "number": 1, "Decimal": 1}
_SAMPLES |= {"datetime": "2030-01-01T00:00:00Z", "date": "2030-01-01", "UUID": "00000000-0000-4000-8000-000000000001"}


def _words(name: str) -> list[str]:
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    return [word for word in words if word != "tool"] or [""]


def looks_like_a_read(name: str) -> bool:
    return any(map(_READS.fullmatch, _words(name)[:1])) or bool(_READS.fullmatch(_words(name)[-1]))


def looks_like_a_write(name: str) -> bool:
    words = _words(name)
    if words == ["add"] or looks_like_a_read(name) or _NO_EFFECT.fullmatch(words[-1]):
        return words[0] in ("update", "set") and len(words) > 1
    return bool(_WRITES.fullmatch(words[0]) or _WRITES.fullmatch(words[-1]))


def _is_a_look_up(name: str) -> bool:
    """Not `get_or_create` or `issue_check`, nor what sends whatever it is given."""
    words = _words(name)
    is_mixed = _WRITES.fullmatch(words[0]) or {"and", "or"} & {*words}
    return looks_like_a_read(name) and not is_mixed and name not in ("fetch", "query")


def patch_name(target: str) -> str:
    """`create` alone would say nothing."""
    *_, holder, name = re.split("[:.]", target.removesuffix(".execute"))
    return f"{holder}_{name}".lower() if name == "create" and holder.isidentifier() else name


class Write(NamedTuple):
    """A tool that is named like one."""

    target: str | None  # its own
    inner: list[str]  # what to patch so that its body can run; with none, it is patched whole
    unreached: list[str]  # the calls that are the reason for that
    is_sure: bool = True  # that a patch reaches each of `inner`

    @property
    def targets(self) -> list[str]:
        return self.inner or ([self.target] if self.target else [])


class _Effects:
    def __init__(self, callees: Callees, patched: Collection[str]) -> None:
        self.callees = callees
        self.patched = patched
        self.own = {one.target for one in callees.functions}
        self.known: dict[Function, list[Callee]] = {}

    def is_patched(self, target: str | None) -> bool:
        """The user may have named it by a module that passes it on."""
        elsewhere = (other.rpartition(":")[2] for other in self.patched if other not in self.own)
        return target in self.patched or str(target).rpartition(":")[2] in elsewhere

    def within(self, function: Function) -> list[Callee]:
        """What must not run when it does. Those without a target can't be patched."""
        if function not in self.known:
            self.known[function] = [Callee(function.name)]  # for a call of itself
            self.known[function] = [one for callee in self.callees.of(function) for one in self._of(callee)]
        return self.known[function]

    def _of(self, callee: Callee) -> Iterator[Callee]:
        if not callee.own and not _is_a_look_up(callee.name):
            yield callee
        for function in callee.own:
            inner = [] if self.is_patched(function.target) else self.within(function)
            writes = [one for one in inner if looks_like_a_write(one.name) or self.is_patched(one.target)]
            if inner and all(one in writes and (one.own or self.is_patched(one.target)) for one in inner):
                yield from inner  # so that its own retries are tested too
            elif _is_a_look_up(function.name) and not (writes or self.is_patched(function.target)):
                continue
            elif inner or looks_like_a_write(function.name) or self.is_patched(function.target):
                yield Callee(function.name, (function,), function.target)


def unpatched_writes(callees: Callees, patched: Collection[str]) -> dict[str, Write]:
    """By each tool's name. Whatever it calls is patched, unless that is evidently harmless."""
    effects, found = _Effects(callees, patched), {}
    for tool in (one for one in callees.functions if one.is_tool and looks_like_a_write(one.name)):
        calls = effects.within(tool)
        running = [one for one in calls if not effects.is_patched(one.target)]
        if effects.is_patched(tool.target) or (calls and not running):
            continue
        unreached = list(dict.fromkeys(one.name or "a value" for one in running if not one.target))
        inner = [] if unreached else list(dict.fromkeys(one.target for one in running if one.target))
        name = tool.name if tool.name not in found else tool.target or f"{tool.file.stem}.{tool.name}"
        found[name] = Write(tool.target, inner, unreached, all(one.own for one in running))
    return found


def sample_result(target: str, functions: list[Function], source: Source) -> Any:
    """A value of the type that the function says it returns, or else a record with what its callers read."""
    name = re.split("[:.]", target)[-1]
    declared = _declared_result(name, target, functions, source)
    if declared is not _RECORD:
        return declared
    keys = (key for text in source.values() for key in _keys_read(name, text))
    return {key: 1 if _COUNTS.search(key) else "ok" for key in keys} | _RECORD


def _keys_read(name: str, text: str) -> Iterator[str]:
    call = rf"\b{re.escape(name)}\("
    assigned = rf"\s*=\s*(?:await )?[\w$.()]*?{call}"
    for holder in (rf"{call}[^()]*\)\)?", *(rf"\b{found}" for found in re.findall(rf"\b(\w+){assigned}", text))):
        yield from map("".join, re.findall(rf"""{holder}(?:\[["'](\w+)|\??\.(\w+)\b(?!\())""", text))
    for unpacked in re.findall(rf"\{{([\w, ]+)\}}{assigned}", text):
        yield from re.findall(r"\w+", unpacked)


def _declared_result(name: str, target: str, functions: list[Function], source: Source) -> Any:
    namesakes = sorted((one for one in functions if one.name == name), key=lambda one: one.target != target)
    if not namesakes:
        return _RECORD
    if isinstance(definition := namesakes[0].definition, str):
        hint = re.match(r"[^{]*?\): *(?:Promise<)?(\w+)", definition)
        return _SAMPLES.get(hint[1], _RECORD) if hint else _RECORD
    nodes = (node for tree in python_trees(source).values() for node in ast.walk(tree))
    classes = {node.name: node for node in nodes if isinstance(node, ast.ClassDef)}
    returned = [node.value for node in ast.walk(definition) if isinstance(node, ast.Return) and node.value]
    if returned and isinstance(returned[-1], ast.Dict):
        keys = (key.value for key in returned[-1].keys if isinstance(key, ast.Constant))
        return {key: _RECORD.get(key, "ok") for key in keys if isinstance(key, str)} or _RECORD
    if definition.returns is None and returned and isinstance(returned[-1], ast.JoinedStr):
        return "ok"
    return _sample(definition.returns, classes)


def _sample(hint: ast.expr | None, classes: dict[str, ast.ClassDef]) -> Any:
    name = last_name(hint)
    match hint:
        case ast.Constant(None):
            return None
        case ast.BinOp(left):
            return _sample(left, classes) if last_name(left) in (*classes, *_SAMPLES, "dict", "list") else None
        case ast.Subscript(_, inner) if name in ("Optional", "Annotated", "Union", "Literal"):
            first = inner.elts[0] if isinstance(inner, ast.Tuple) else inner
            return first.value if name == "Literal" and isinstance(first, ast.Constant) else _sample(first, classes)
    if name in classes and any(last_name(base).endswith("Enum") for base in classes[name].bases):
        member, value = next(assignments(classes[name].body), ("", None))
        return value.value if isinstance(value, ast.Constant) else member.lower()
    if name in classes:
        others = {other: node for other, node in classes.items() if other != name}  # a class may hold its own kind
        return dict(_fields(classes[name], others)) or _RECORD
    return [] if name.lower() in ("list", "tuple", "set") else _SAMPLES.get(name, _RECORD)


def _fields(kind: ast.ClassDef, classes: dict[str, ast.ClassDef]) -> Iterator[tuple[str, Any]]:
    for base in kind.bases:
        if parent := classes.get(last_name(base)):
            yield from _fields(parent, {name: node for name, node in classes.items() if node is not parent})
    for node in kind.body:
        if isinstance(node, ast.AnnAssign):
            yield last_name(node.target), _sample(node.annotation, classes)
