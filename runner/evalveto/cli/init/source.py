"""The functions in an app's Python and JavaScript, as far as their text tells. Nothing is imported."""

import ast
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from warnings import catch_warnings

from evalveto.core.errors import SuiteError
from evalveto.core.files import read_text
from evalveto.formats.app import NODE_SUFFIXES

Source = dict[Path, str]

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_TOOL_DECORATOR = re.compile(r"(function_)?tool(_plain)?")
_LISTS_TOOLS = re.compile(r"(?i)(\w+_)?tools?(_(map|functions|registry|schemas?))?|ToolNode|from_function|FunctionTool")
_DECLARED = re.compile(
    r"(?m)^(?P<export>export +(?:default +)?)?(?:async +)?(?:function\*?|const|let|class)\b *(?P<name>[\w$]*)"
)
_CALLABLE = re.compile(r"(export +(default +)?)?(async +)?function|[^=\n]*= *(async\b|function\b|\(|[\w$]+ *=>)")
_NODE_TOOL = re.compile(r"([\w$]+)\s*[:=]\s*(?:tool|dynamicTool|createTool)\(")
_TEXT = re.compile(r"""(?s)//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`(?:\\.|[^`\\])*`""")
_NODE_CALL = re.compile(r"([\w$]+)\(")


class Function(NamedTuple):
    name: str
    target: str | None  # as an entry point or a patch names it; None for one inside another
    calls: frozenset[str]  # by their last names
    is_tool: bool  # a model may call it
    is_public: bool  # and it takes an argument
    file: Path
    definition: Any  # Python's node, or JavaScript's text


def read_source(files: Iterable[Path]) -> Source:
    source = {}
    for file in files:
        with suppress(SuiteError):
            source[file] = read_text(file)
    return source


def module_name(file: Path, root: Path) -> str:
    """As the app imports it: `src` is on the path, unless it is a package."""
    parts = Path(os.path.relpath(root / file, root)).with_suffix("").parts
    is_layout = len(parts) > 1 and parts[0] == "src" and not (root / "src/__init__.py").exists()
    return ".".join(parts[is_layout:]).removesuffix(".__init__")


def python_trees(source: Source) -> dict[Path, ast.Module]:
    trees: dict[Path, ast.Module] = {}
    for file, text in source.items():
        with suppress(SyntaxError, ValueError, RecursionError), catch_warnings(action="ignore"):
            trees |= {file: ast.parse(text)} if file.suffix == ".py" else {}
    return trees


def last_name(node: ast.AST | None) -> str:
    """`c`, of `a.b.c`, `c(...)` or `c[...]`."""
    if isinstance(node, ast.Call | ast.Subscript):
        return last_name(node.func if isinstance(node, ast.Call) else node.value)
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def assignments(body: Iterable[ast.AST]) -> Iterator[tuple[str, ast.expr]]:
    for node in body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            yield last_name(node.targets[0] if isinstance(node, ast.Assign) else node.target), node.value


def functions_in(source: Source, root: Path) -> list[Function]:
    trees = python_trees(source)
    listed = {name for tree in trees.values() for name in _listed_tools(tree)}
    found = [function for file, tree in trees.items() for function in _in_python(file, tree, root, listed)]
    scripts = ((file, text) for file, text in source.items() if file.suffix in NODE_SUFFIXES)
    return found + [function for file, text in scripts for function in _in_node(file, text, root)]


def _listed_tools(tree: ast.Module) -> Iterator[str]:
    """The names in `tools=[...]`, `TOOLS = {...}`, `bind_tools(...)` and the like."""
    nodes = list(ast.walk(tree))
    named: list[tuple[str, ast.AST]] = [*assignments(nodes)]
    named += [(node.arg or "", node.value) for node in nodes if isinstance(node, ast.keyword)]
    named += [(last_name(node), node) for node in nodes if isinstance(node, ast.Call)]
    for inner in (inner for name, value in named if _LISTS_TOOLS.fullmatch(name) for inner in ast.walk(value)):
        yield inner.value if isinstance(inner, ast.Constant) and isinstance(inner.value, str) else last_name(inner)


def _in_python(file: Path, tree: ast.Module, root: Path, listed: set[str]) -> Iterator[Function]:
    owners = [("", tree.body), *((f"{node.name}.", node.body) for node in tree.body if isinstance(node, ast.ClassDef))]
    owner_of = {node: owner for owner, body in owners for node in body}
    for node in ast.walk(tree):
        if isinstance(node, FUNCTIONS):
            owner = owner_of.get(node)
            target = None if owner is None else f"{module_name(file, root)}:{owner}{node.name}"
            calls = frozenset(last_name(call) for call in ast.walk(node) if isinstance(call, ast.Call))
            is_tool = node.name in listed or any(_TOOL_DECORATOR.fullmatch(last_name(d)) for d in node.decorator_list)
            is_public = node.name[0] != "_" and len(node.args.args) > bool(owner)
            yield Function(node.name, target, calls, is_tool, is_public, file, node)


def without_text(code: str) -> str:
    """JavaScript less its comments and strings. A template leaves its first backtick, and the code in it."""

    def kept(match: re.Match[str]) -> str:
        return "`" + ";".join(re.findall(r"\$(\{.*?\})", match[0])) + ";" if match[0][0] == "`" else '""'

    return _TEXT.sub(kept, code)


def _arguments(code: str) -> str:
    """Of a call whose bracket has just opened."""
    depth = 1
    for token in re.finditer(rf"{_TEXT.pattern}|[()]", code):
        if not (depth := depth + (token[0] == "(") - (token[0] == ")")):
            return code[: token.start()]
    return code


def _in_node(file: Path, text: str, root: Path) -> Iterator[Function]:
    """A top-level declaration reaches to the next one."""
    where, declared = os.path.relpath(file, root), list(_DECLARED.finditer(text))
    for at, match in enumerate(declared):
        body = text[match.start() : declared[at + 1].start() if at + 1 < len(declared) else None]
        for tool in _NODE_TOOL.finditer(body):
            own = _arguments(body[tool.end() :])
            target = f"{where}:{tool[1]}.execute" if tool[1] == match["name"] else None
            yield Function(tool[1], target, frozenset(_NODE_CALL.findall(own)), True, False, file, own)
        if _CALLABLE.match(body):
            name = "default" if "default" in (match["export"] or "") else match["name"]
            is_exported = match["export"] or re.search(rf"(export |exports)[ =]*\{{[^}}]*\b{re.escape(name)}\b", text)
            is_public = bool(is_exported) and not re.match(r"[^(]*\(\s*\)", body)
            calls = frozenset(_NODE_CALL.findall(body)) - {match["name"]}
            yield Function(match["name"], f"{where}:{name}", calls, False, is_public, file, body)
