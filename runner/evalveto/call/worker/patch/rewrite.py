"""Compiling a file so that its patched functions hand their arguments on, in the worker and in its children."""

from __future__ import annotations

import ast
import builtins
import importlib.machinery
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
VARIABLE = "EVALVETO_PATCH"
_STARTUP = str(Path(__file__).with_name("startup"))
_STANDARD_LIBRARY = f"{Path(os.__file__).parent}{os.sep}"


def statements(scope: ast.AST) -> Iterator[ast.AST]:
    """Of a module or a class, with those inside `if`, `try` and the like."""
    for node in ast.iter_child_nodes(scope):
        yield node
        if not isinstance(node, (*FUNCTIONS, ast.ClassDef, ast.expr)):
            yield from statements(node)


def definitions(scope: ast.AST, parts: list[str]) -> Iterator[tuple[Any, bool]]:
    """Each `def` of that name, and whether its first parameter is `self` or `cls`."""
    for node in statements(scope):
        if isinstance(node, ast.ClassDef) and node.name == parts[0] and parts[1:]:
            yield from definitions(node, parts[1:])
        elif isinstance(node, FUNCTIONS) and [node.name] == parts:
            is_static = "staticmethod" in map(ast.unparse, node.decorator_list)
            yield node, isinstance(scope, ast.ClassDef) and not is_static


def is_a_librarys(file: str) -> bool:
    return file.startswith(_STANDARD_LIBRARY) or "-packages" + os.sep in file


def _stand_in(function: Any, is_bound: bool, tool: str, condition: str = "") -> ast.stmt:
    takes = function.args
    named = [*[*takes.posonlyargs, *takes.args][is_bound:], *filter(None, [takes.vararg]), *takes.kwonlyargs]
    fields = [*(f"{it.arg!r}: {it.arg}" for it in named), *([f"**{takes.kwarg.arg}"] if takes.kwarg else [])]
    hint = function.returns
    returns = hint.value if isinstance(hint, ast.Constant) else hint and ast.unparse(hint)
    how = "await __evalveto__.acall" if isinstance(function, ast.AsyncFunctionDef) else "__evalveto__.call"
    call = f"{how}({tool!r}, {{{', '.join(fields)}}}, {returns!r}, __evalveto__.globals())"
    return _statement(condition + (f"yield {call}; return" if yields(function) else f"return {call}"), function)


def _statement(code: str, place: ast.AST) -> ast.stmt:
    [statement] = ast.parse(code).body
    for node in ast.walk(statement):
        ast.copy_location(node, place)
    return statement


def yields(node: ast.AST) -> bool:
    own = (child for child in ast.iter_child_nodes(node) if not isinstance(child, (*FUNCTIONS, ast.Lambda)))
    return any(isinstance(child, (ast.Yield, ast.YieldFrom)) or yields(child) for child in own)


def _mark(tool: str) -> str:
    """The attribute that a patched method's class has, and so its heirs too."""
    return f"__evalveto_{tool.encode().hex()}__"


def _replace(tree: ast.Module, name: str, tool: str) -> None:
    *owner, _ = parts = name.split(".")
    for function, is_bound in list(definitions(tree, parts)):
        # A framework makes a tool's description from its docstring.
        function.body[ast.get_docstring(function) is not None :] = [_stand_in(function, is_bound, tool)]
        for kind in (node for node in ast.walk(tree) if owner and isinstance(node, ast.ClassDef)):
            if function in statements(kind):
                kind.body.append(_statement(f"{_mark(tool)} = True", function))


def _guard_overrides(tree: ast.Module, method: str, tool: str) -> None:
    """Only the running code knows what a class inherits. An override that calls `super()`'s is like a decorator."""
    for kind in [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]:
        for function, is_bound in definitions(kind, [method]):
            inherited = (node for node in ast.walk(function) if isinstance(node, ast.Attribute) and node.attr == method)
            if not any(ast.unparse(node.value).startswith("super(") for node in inherited):
                first = [it.arg for it in [*function.args.posonlyargs, *function.args.args][:is_bound]]
                condition = f"if __evalveto__.inherits({[*first, '__class__'][0]}, {_mark(tool)!r}): "
                function.body.insert(
                    ast.get_docstring(function) is not None, _stand_in(function, is_bound, tool, condition)
                )


class Rewriter:
    def __init__(self, plan: dict[str, Any], stand_ins: Any) -> None:
        """`plan` has `sites`, each with its tool, and the `address` at which a child reaches the worker."""
        self.plan = plan
        self.compiled: list[Any] = []
        self.file_names = {Path(file).name for file, *_ in plan["sites"]}
        self.methods = {(name.rpartition(".")[2], tool) for *_, name, tool in plan["sites"] if "." in name}
        self.packages = {module.partition(".")[0] for _, module, *_ in plan["sites"]}
        builtins.__evalveto__ = stand_ins  # type: ignore[attr-defined]

    def _patches(self, path: str, module: str | None = None) -> list[tuple[str, str]]:
        """By its name too, since a child may import an installed copy of the module."""
        if Path(path).name not in self.file_names and not os.path.islink(path):  # noqa: PTH114 (it may be no path)
            return []
        real = os.path.realpath(path)
        return [(name, tool) for file, its, name, tool in self.plan["sites"] if file == real or its == module]

    def _may_override(self, path: str, module: str) -> bool:
        """Of libraries, only the one that has the method is looked at."""
        if not self.methods or (is_a_librarys(path) and module.partition(".")[0] not in self.packages):
            return False
        source = Path(path).read_bytes()
        return any(f"def {method}(".encode() in source for method, _ in self.methods)

    def _compile(self, path: str, patches: list[tuple[str, str]]) -> Any:
        tree = ast.parse(Path(path).read_bytes(), path)
        for method, tool in self.methods:
            _guard_overrides(tree, method, tool)
        for name, tool in patches:
            _replace(tree, name, tool)
        self.compiled.append(code := compile(tree, path, "exec", dont_inherit=True))
        return code

    def _refuse_the_original(self, event: str, arguments: tuple[Any, ...]) -> None:
        """For the ways of running a file that go past its loader."""
        if event != "exec" or getattr(code := arguments[0], "co_name", "") != "<module>":
            return
        if any(code is own for own in self.compiled) or not (patches := self._patches(code.co_filename)):
            return
        if sys._getframe().f_back is None:  # it is the script that this process was started with
            exec(self._compile(code.co_filename, patches), vars(sys.modules["__main__"]))
            raise SystemExit
        raise ImportError(f"{Path(code.co_filename).name} has a patched function, so it must be imported as usual")

    def _environment(self, env: Any) -> dict[str, str]:
        own = {os.fsdecode(name): os.fsdecode(value) for name, value in env.items()}
        paths = [path for path in own.get("PYTHONPATH", "").split(os.pathsep) if path not in ("", _STARTUP)]
        return own | {VARIABLE: json.dumps(self.plan), "PYTHONPATH": os.pathsep.join([_STARTUP, *paths])}

    def install(self) -> None:
        loader: Any = importlib.machinery.SourceFileLoader
        popen: Any = subprocess.Popen
        get_code, execute = loader.get_code, popen._execute_child

        def patched_code(own: Any, module: str) -> Any:
            patches = self._patches(own.path, module)
            is_changed = patches or self._may_override(own.path, module)
            return self._compile(own.path, patches) if is_changed else get_code(own, module)

        def patched_child(*arguments: Any) -> None:
            """An MCP client, for one, gives its server an environment of its own."""
            at = execute.__code__.co_varnames.index("env")
            env = self._environment(os.environ if arguments[at] is None else arguments[at])
            execute(*arguments[:at], env, *arguments[at + 1 :])

        loader.get_code, popen._execute_child = patched_code, patched_child
        sys.addaudithook(self._refuse_the_original)
        os.environ.update(self._environment({"PYTHONPATH": os.environ.get("PYTHONPATH", "")}))
