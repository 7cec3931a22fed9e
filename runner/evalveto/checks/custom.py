"""The suite's own checks. They run in a child process; here they are described and their results read."""

import ast
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from evalveto.checks.base import PASSED, Check, Context, Finding, OwnFunction, Settings, Surroundings, failed
from evalveto.core.files import read_text
from evalveto.core.values import MISSING
from evalveto.core.wording import foreign
from evalveto.formats.app import EntryPoint
from evalveto.formats.declare import about
from evalveto.readers.node.imports import node_sources


class CustomSettings(Settings):
    python: Annotated[
        str | None, about("A Python function: `file.py:name` for a file beside the config, or `module:name`.")
    ] = None
    node: Annotated[
        str | None, about("A Node function: `file.ts:name`, for a file beside the config or in `app.root`.")
    ] = None
    params: Annotated[
        dict[str, Any], about("Any settings of your own, which the function gets as `context.params`.")
    ] = {}


def _module_file(folder: Path, module: str) -> Path | None:
    stem = folder.joinpath(*module.split("."))
    return next((file for file in (Path(f"{stem}.py"), stem / "__init__.py") if file.is_file()), None)


@lru_cache(maxsize=16)
def parse_python(text: str) -> tuple[str, tuple[str, ...]]:
    """The code without comments or layout, and the names in its imports that may be modules."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):  # the app's interpreter may be newer than ours
        return text, ()
    modules = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            parent = getattr(node, "module", None) or ""
            modules += [parent, *(f"{parent}.{alias.name}".strip(".") for alias in node.names)]
    return ast.unparse(tree), tuple(modules)


def python_sources(entry: str, folder: Path, root: Path) -> dict[str, str]:
    """An entry point's code, and what it imports from the suite's folder, without comments or layout.

    Raises ValueError where its file is missing. An installed module has no sources here.
    """
    where = entry.rpartition(":")[0]
    if where.endswith(".py") and not (folder / where).is_file():
        raise ValueError(f"there is no file {where} beside the config")
    first = folder / where if where.endswith(".py") else _module_file(root, where) or _module_file(root / "src", where)
    found: dict[Path, str] = {}
    waiting = [first] if first else []
    while waiting:
        if (file := waiting.pop()) in found:
            continue
        found[file], modules = parse_python(read_text(file))
        files = (_module_file(base, name) for name in modules for base in (file.parent, root))
        waiting += [other for other in files if other and other.is_relative_to(folder)]
    return {
        file.relative_to(folder if file.is_relative_to(folder) else root).as_posix(): code
        for file, code in found.items()
    }


class CustomCheck(Check):
    settings: CustomSettings

    def __init__(self, settings: CustomSettings, surroundings: Surroundings) -> None:
        super().__init__(settings, surroundings)
        entry = EntryPoint(python=settings.python, node=settings.node)
        if len(entry.kinds) != 1:
            raise ValueError("a check of your own needs exactly one of `python` and `node`")
        if settings.python is not None and ":" not in settings.python:
            raise ValueError("`python` must read file.py:function or module:function")
        for _, fault in entry.faults(surroundings.folder) if settings.node is not None else ():
            raise ValueError(fault)
        self.function = OwnFunction(entry, settings.params)
        read = node_sources if settings.node else python_sources
        self.sources = {"code": read(settings.node or settings.python or "", surroundings.folder, surroundings.root)}

    def accepts_empty(self, context: Context) -> bool:
        return True


def request_for(function: OwnFunction, context: Context) -> dict[str, Any]:
    case = context.case
    return {
        "id": case.id,
        "input": case.input,
        "expected": case.expected,
        "tags": case.tags,
        "metadata": case.metadata,
        "params": function.params,
        "output": context.whole.output,
        "answer": context.output,
        "data": None if context.whole.data is MISSING else context.whole.data,
        "trace": context.observed.trace,
        "chunks": context.chunks,
    }


def read_result(value: Any) -> Finding:
    """Only a real True passes: a check that forgot to return has checked nothing."""
    match value:
        case True | [True, str() | None] | {"passed": True}:
            return PASSED
        case [False, str(detail)] | {"passed": False, "detail": str(detail)} if detail:
            return failed(foreign(detail))
        case False | [False, "" | None] | {"passed": False}:
            return failed("the check returned false")
    given = "nothing" if value is None else f"a {type(value).__name__}"
    return Finding("error", f"the check returned {given}; return True, False or (passed, detail)")
