"""What a function calls, as far as the text tells. What isn't evidently harmless is taken to have an effect."""

import ast
import builtins
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from evalveto.cli.init.source import (
    FUNCTIONS,
    Function,
    Source,
    assignments,
    functions_in,
    last_name,
    module_name,
    python_trees,
    without_text,
)

_HARMLESS = re.compile(
    r"(base64|calendar|collections|copy|dataclasses|datetime|decimal|enum|functools|hashlib|hmac|html|itertools|json"
    r"|logging|math|random|re|secrets|statistics|string|textwrap|time|typing|uuid|zoneinfo|os\.(environ|getenv|path)"
    r"|urllib\.parse|asyncio\.(create_task|gather|run|shield|sleep|timeout|to_thread|wait_for)|contextlib\.suppress"
    r"|langgraph\.types|tenacity)(\..*)?"
)
_BUILT_IN = set(dir(builtins)) - {"open", "exec", "eval", "__import__"}
_CONTAINERS = {"list", "dict", "set", "List", "Dict", "Set", "ListComp", "DictComp", "defaultdict", "deque"}
_RUNS_ITS_ARGUMENT = ("to_thread", "partial", "map", "filter")
# A patch of one of these would also stand in for the app's look-ups, and perhaps for its model.
_TRANSPORTS = {"requests", "httpx", "aiohttp", "urllib3", *sys.stdlib_module_names}
_HARMLESS_METHODS = {*dir(str), "items", "keys", "values", "json", "decode", "model_dump", "model_dump_json", "round"}
_HARMLESS_METHODS |= {"isoformat", "strftime", "hexdigest", "total_seconds", "raise_for_status", "quantize"}
_HARMLESS_METHODS |= {"debug", "info", "warn", "warning", "error", "exception", "then", "catch", "finally", "map"}
_HARMLESS_METHODS |= {"filter", "some", "every", "includes", "slice", "trim", "toString", "toFixed", "toISOString"}
_HARMLESS_METHODS |= {"toLowerCase", "toUpperCase", "startsWith", "endsWith", "padStart", "parse", "text", "reduce"}
_NODE_CALL = re.compile(r"(new +)?((?:\.\s*)?[\w$]+(?:\s*[?!]?\.\s*[\w$]+)*)\s*(?:<[^()]*?>|\?\.|!)?[(`]|[\])]\(")
_NODE_HARMLESS = re.compile(
    r"(JSON|Math|Object|Array|Date|Promise|String|Number|Boolean|BigInt|console|crypto|z)(\..*)?|parseInt|parseFloat"
    r"|encodeURIComponent|structuredClone|randomUUID|setTimeout|if|for|while|switch|catch|function|async|await|return"
    r"|typeof|throw|execute"
)


class Callee(NamedTuple):
    """With neither `own` nor `target`, no patch reaches it."""

    name: str
    own: tuple[Function, ...] = ()  # any of these may be meant
    target: str | None = None  # of a library's function, or of a value; only trying shows whether a patch reaches it


def _dotted(node: ast.AST) -> str:
    """Its first part is empty where that is no name."""
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _imports(tree: ast.Module) -> Iterator[tuple[str, str]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                yield alias.asname or top, alias.name if alias.asname else top
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            yield from ((alias.asname or alias.name, f"{module}.{alias.name}") for alias in node.names)


def _kinds(tree: ast.Module) -> Iterator[tuple[str, str]]:
    """Each name, with a type that it is said to have or to return, or with what makes its value."""
    nodes = list(ast.walk(tree))
    hints = [(node.arg, node.annotation) for node in nodes if isinstance(node, ast.arg)]
    hints += [(last_name(node.target), node.annotation) for node in nodes if isinstance(node, ast.AnnAssign)]
    hints += [(node.name, node.returns) for node in nodes if isinstance(node, FUNCTIONS)]
    yield from ((name, last_name(getattr(hint, "left", hint))) for name, hint in hints if hint)
    for name, value in assignments(nodes):
        if not isinstance(value, ast.Name | ast.Attribute | ast.Constant):
            yield name, last_name(value) or type(value).__name__


class Callees:
    def __init__(self, source: Source, root: Path) -> None:
        self.source, self.root, self.trees = source, root, python_trees(source)
        self.functions = functions_in(source, root)
        self.imports = {file: dict(_imports(tree)) for file, tree in self.trees.items()}
        self.packages = {"", *(part for file in self.trees for part in module_name(file, root).split("."))}
        nodes = (node for tree in self.trees.values() for node in ast.walk(tree))
        self.classes = {node.name for node in nodes if isinstance(node, ast.ClassDef)}
        self.kinds: dict[str, set[str]] = defaultdict(set)
        for name, kind in (pair for tree in self.trees.values() for pair in _kinds(tree)):
            self.kinds[name].add(kind)

    def of(self, function: Function) -> list[Callee]:
        """Without those that are harmless whatever they are given."""
        if isinstance(function.definition, str):
            return list(filter(None, self._in_node(function)))
        nodes = [node for statement in function.definition.body for node in ast.walk(statement)]
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        called = [call.func for call in calls]
        called += [call.args[0] for call in calls if call.args and last_name(call) in _RUNS_ITS_ARGUMENT]
        inner = {node.name for node in nodes if isinstance(node, FUNCTIONS)}  # their calls are among these
        outer = (node for node in called if _dotted(node) not in inner and not isinstance(node, ast.Lambda))
        return list(filter(None, (self._in_python(node, function.file) for node in outer)))

    def _named(self, name: str, are_methods: bool = False) -> list[Function]:
        named = (one for one in self.functions if one.name == name)
        return [one for one in named if ("." in (one.target or "").rpartition(":")[2]) == are_methods]

    def _in_python(self, node: ast.expr, file: Path) -> Callee | None:
        first, dot, rest = _dotted(node).partition(".")
        imported = self.imports[file].get(first)
        full = f"{imported or first}{dot}{rest}"
        name, package = full.rpartition(".")[2], full.partition(".")[0]
        if imported and _HARMLESS.fullmatch(full):
            return None
        if name[:1].isupper() and name != "Popen":
            made = [one for one in self._named("__init__", True) if f":{name}." in str(one.target)]
            return Callee(name, (*made,)) if made else None
        if imported and package not in self.packages:
            return Callee(name, target=None if package in _TRANSPORTS else full.replace(".", ":", 1))
        holder = last_name(node.value) if isinstance(node, ast.Attribute) else full.rpartition(".")[0].split(".")[-1]
        if not dot or (imported and holder in self.packages):
            named = self._named(name)
            there = [one for one in named if (one.file.stem == holder if imported else one.file == file)]
            own = there or (named if imported else [])
            return None if not own and full in _BUILT_IN else Callee(name, (*own,))
        return self._method(name, holder, file)

    def _method(self, name: str, holder: str, file: Path) -> Callee | None:
        kinds = {kind for first in self.kinds.get(holder, {holder}) for kind in self.kinds.get(first, {first})}
        methods = self._named(name, True)
        if methods and (holder in ("self", "cls", "super") or kinds <= self.classes):
            written = [one for one in methods if not _is_a_stub(one)]
            its = [one for one in written if any(f":{kind}." in str(one.target) for kind in kinds)]
            return Callee(name, (*(its or written or methods),))
        if name in _HARMLESS_METHODS or kinds <= _CONTAINERS:
            return None
        made_by = self.imports[file].get(next(iter(kinds)), "") if len(kinds) == 1 else ""
        is_a_client = "." in made_by and made_by.partition(".")[0] not in self.packages | _TRANSPORTS
        return Callee(name, target=f"{made_by.replace('.', ':', 1)}.{name}" if is_a_client else None)

    def _in_node(self, function: Function) -> Iterator[Callee | None]:
        text = without_text(function.definition)
        text = text[text.find("execute") :] if function.is_tool and "execute" in text else text
        text = re.sub(r"^(execute: *[\w$.]+)(?=\s*[,}])", r"\1(", text)
        text = re.sub(r"\bfunction\*? *[\w$]*", "function", text)
        resolvers = re.findall(r"new Promise(?:<[^()]*>)?\(\(?([\w$, ]+)", text)
        inner = {*re.findall(r"[\w$]+", " ".join(resolvers))}
        for is_new, called in _NODE_CALL.findall(text):
            path = re.sub(r"[\s?!]", "", called)
            if not (is_new or path in inner or _NODE_HARMLESS.fullmatch(path)):
                yield self._node_callee(path, function.file)

    def _node_callee(self, path: str, file: Path) -> Callee | None:
        first, name = path.partition(".")[0], path.rpartition(".")[2]
        if "." in path and name in _HARMLESS_METHODS:
            return None
        text, word = self.source[file], re.escape(first)
        files = [file]
        if first and (found := re.search(rf"import ([^;'\"]*\b{word}\b[^;'\"]*)from *['\"]([^'\"]+)", text)):
            is_local = found[2].startswith((".", "@/", "~", "#"))
            package = found[2].split("/")[found[2].startswith("@")]
            files = [one for one in self.source if is_local or package in one.parts[-4:-1]]
            if re.search(rf"\* as {word}\b", found[1]):
                path = path.partition(".")[2]
            elif re.search(rf"\bas {word}\b", found[1]):
                return Callee(name)
        if own := [one for one in self._named(path) if one.file in files and one.target and not one.is_tool]:
            return Callee(name, (*own,))
        declares = re.compile(rf"(?m)^(export +)?(const|class) +{re.escape(path.partition('.')[0])}\b")
        homes = [one for one in files if first and declares.search(self.source[one])]
        return Callee(name, target=f"{os.path.relpath(homes[0], self.root)}:{path}" if len(homes) == 1 else None)


def _is_a_stub(function: Function) -> bool:
    """As a protocol's method is, which never runs."""
    last = function.definition.body[-1]
    return isinstance(last, ast.Pass) or (isinstance(last, ast.Expr) and isinstance(last.value, ast.Constant))
