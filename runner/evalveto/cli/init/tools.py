"""An app's tools that look like writes, where to patch them, and what a patched function may be said to return."""

import ast
import re
from collections.abc import Container, Iterator
from typing import Any

from evalveto.cli.init.source import Function, Source, assignments, last_name, python_trees

_WRITES = re.compile(
    r"add|approve|book|buy|cancel|charge|close|create|delete|deploy|drop|email|escalate|insert|issue|modify|notify|open"
    r"|pay|place|post|process|publish|purchase|refund|remove|reschedule|reserve|reset|save|schedule|send|set|submit"
    r"|transfer|update|upload|upsert|write"
)
_READS = re.compile(r"check|describe|fetch|find|get|is|has|list|load|look|lookup|query|read|retrieve|search|show|view")
_NO_EFFECT = re.compile(r"client|connection|details|engine|history|info|model|numbers|policy|prompt|session|status")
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


def _called(function: Function, functions: list[Function]) -> list[Function]:
    return [other for other in functions if other.name in function.calls and other is not function]


def _reached(function: Function, functions: list[Function], ends: Container[str] = ()) -> list[Function]:
    """It, and the app's own functions that run when it does. Those named in `ends` call nothing."""
    reached = [function]
    for caller in reached:
        reached += [other for other in _called(caller, functions) if other not in reached] * (caller.name not in ends)
    return reached


def _effects(function: Function) -> set[str]:
    calls = (name for name in function.calls - {"set", "close"} if not name[:1].isupper())  # not `Refund(...)`
    return set(filter(looks_like_a_write, calls))


def unpatched_writes(functions: list[Function], patched: list[str]) -> dict[str, str | None]:
    """By each tool's name, the function to patch."""
    names = {re.split("[:.]", target.removesuffix(".execute"))[-1] for target in patched}
    own = {function.name for function in functions}
    found: dict[str, str | None] = {}
    for tool in (one for one in functions if one.is_tool and looks_like_a_write(one.name)):
        reached = _reached(tool, functions, names)
        is_patched = any(one.name in names or one.calls & names for one in reached)
        running = [one for one in reached if one.name not in names]
        has_others = any(_effects(one) - own - names for one in running) or any(
            looks_like_a_write(one.name) and not any(inner.name in names for inner in _reached(one, functions))
            for one in running[1:]
        )
        if has_others or not is_patched:
            found.setdefault(tool.name, _innermost(tool, functions).target)
    return found


def _innermost(tool: Function, functions: list[Function]) -> Function:
    """The last function that all of its effects pass through, so that the retries above it are tested."""
    path = [tool]
    while len(effects := _effects(path[-1])) == 1:
        inner = [one for one in _called(path[-1], functions) if one.name in effects and one.target and one not in path]
        if len(inner) != 1:
            break
        path += inner
    return path[-1]


def sample_result(target: str, functions: list[Function], source: Source) -> Any:
    """A value of the type that the function says it returns."""
    name = re.split("[:.]", target)[-1]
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
