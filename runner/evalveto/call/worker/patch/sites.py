"""Finding where a patch's function is defined. Nothing is imported for that, since an import could call it."""

from __future__ import annotations

import ast
import contextlib
import difflib
import importlib.util
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import PatchError
from .rewrite import FUNCTIONS, definitions, statements, yields

_MOST_STEPS = 20  # from name to name; more is a circle
_WRAP_IT = "name a function of your own that calls it"


class Site(NamedTuple):
    file: str
    module: str
    name: str  # with its classes


class Missing(PatchError):
    """This commit has no such thing."""


def _module_file(module: str) -> Path:
    top, *rest = module.split(".")
    spec = importlib.util.find_spec(top) if top.isidentifier() and top != "__main__" else None
    if spec is None:
        raise Missing(f"there is no module {top}")
    file, folders = Path(spec.origin or ""), [Path(place) for place in spec.submodule_search_locations or ()]
    for part in rest:
        files = (file for folder in folders for file in (folder / part / "__init__.py", folder / f"{part}.py"))
        file = next(filter(Path.is_file, files), Path())
        folders = [folder / part for folder in folders if (folder / part).is_dir()]
    if not file.name:
        raise Missing(f"there is no module {module}")
    if file.suffix != ".py":
        raise PatchError(f"{module} has no Python source; {_WRAP_IT}")
    return file


def _dotted(node: ast.AST | None) -> list[str] | None:
    if isinstance(node, ast.Attribute):
        return (owner := _dotted(node.value)) and [*owner, node.attr]
    return [node.id] if isinstance(node, ast.Name) else None


def _sites_in(module: str, parts: list[str], steps: int) -> list[Site]:
    if len(parts) > 1:  # the first name may be a submodule's
        with contextlib.suppress(Missing):
            return _sites_in(f"{module}.{parts[0]}", parts[1:], steps)
    return _Module(module, _module_file(module)).sites(parts, steps)


class _Module:
    def __init__(self, name: str, file: Path) -> None:
        self.name, self.file = name, file.resolve()
        try:
            self.tree = ast.parse(self.file.read_bytes())
        except SyntaxError as error:
            raise PatchError(f"line {error.lineno} of {self.file.name} is not valid Python") from None

    def sites(self, parts: list[str], steps: int = 0) -> list[Site]:
        found = list(self.defined(parts))
        for node in statements(self.tree) if steps < _MOST_STEPS else ():
            with contextlib.suppress(Missing):  # one arm of an `if` or a `try`, or one of several `import *`
                found += self._bound(node, parts, bool(found), steps + 1)
        if found:
            return found
        names = [node.name for node in statements(self.tree) if isinstance(node, (*FUNCTIONS, ast.ClassDef))]
        if parts[0] not in names:
            hint = "".join(f"; did you mean `{name}`?" for name in difflib.get_close_matches(parts[0], names, 1))
        else:
            hint = "; name a method, by the class that defines it"
        raise Missing(f"{self.name or self.file.name} has no function `{'.'.join(parts)}`{hint}")

    def defined(self, parts: list[str]) -> Iterator[Site]:
        for function, _ in definitions(self.tree, parts):
            for node in ast.walk(self.tree):
                if isinstance(node, ast.Global) and parts[0] in node.names:
                    raise PatchError(f"line {node.lineno} of {self.file.name} may rebind it; name what it is bound to")
                bases = node.bases if isinstance(node, ast.ClassDef) and function in node.body else []
                if any(re.search(r"\bProtocol\b", ast.unparse(base)) for base in bases):
                    raise PatchError("a protocol's method never runs; name the class that does the work")
            if yields(function):
                raise PatchError("it is a generator, and a script gives one result; name the function that it calls")
            if self.name in sys.modules:
                raise PatchError(f"{self.name} is in use before the app starts; {_WRAP_IT}")
            yield Site(str(self.file), self.name, ".".join(parts))

    def _bound(self, node: ast.AST, parts: list[str], is_defined: bool, steps: int) -> list[Site]:
        """What an import or an assignment makes of the name."""
        first, rest = parts[0], parts[1:]
        if isinstance(node, ast.ImportFrom):
            package = self.name.split(".") if self.file.name == "__init__.py" else self.name.split(".")[:-1]
            base = package[: len(package) - node.level + 1] if node.level else []
            module = ".".join([*base, *filter(None, [node.module])])
            for alias in node.names:
                if first == (alias.asname or alias.name):
                    return _sites_in(module, [alias.name, *rest], steps)
                if alias.name == "*" and not is_defined:
                    with contextlib.suppress(PatchError):
                        return _sites_in(module, parts, steps)
        elif isinstance(node, ast.Import):
            for alias in node.names:
                if rest and first == (alias.asname or alias.name.partition(".")[0]):
                    return _sites_in(alias.name if alias.asname else first, rest, steps)
        elif isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value and not isinstance(node.value, ast.Constant):
            if [first] not in map(_dotted, node.targets if isinstance(node, ast.Assign) else [node.target]):
                return []
            if other := _dotted(node.value):
                return self.sites([*other, *rest], steps)
            if not (is_defined and any(_dotted(inner) == [first] for inner in ast.walk(node.value))):  # it wraps it
                made_by = _dotted(node.value.func) if rest and isinstance(node.value, ast.Call) else None
                remedy = f"name the method by its class, as `{made_by[-1]}.{rest[-1]}`" if made_by else "name a `def`"
                raise PatchError(f"`{first}` is made only as {self.file.name} runs; {remedy}")
        return []


def _namesakes(name: str, root: Path) -> Iterator[Site]:
    """In a commit from before a patch, its function may still be in another file."""
    for folder, inner, files in os.walk(root):
        inner[:] = [f for f in inner if f[0] != "." and not Path(folder, f, "pyvenv.cfg").exists()]
        for file in (Path(folder, file) for file in files if file.endswith(".py")):
            if file.is_file() and f"def {name.rpartition('.')[2]}".encode() in file.read_bytes():
                yield from _Module("", file).defined(name.split("."))


def find(patch: dict[str, Any], setup: dict[str, Any], may_have_moved: bool) -> list[Site]:
    """Raises PatchError, unless the patch is lent and this commit lacks its function."""
    where, _, name = patch["target"].rpartition(":")
    try:
        if not where.endswith(".py"):
            return _sites_in(where, name.split("."), 0)
        if not (file := Path(setup["folder"], where)).is_file():
            raise Missing(f"there is no {file.name} beside the config")
        return _Module("", file).sites(name.split("."))
    except PatchError as error:
        if isinstance(error, Missing) and patch["lent"]:
            return list(_namesakes(name, Path(setup["root"]))) if may_have_moved else []
        raise PatchError(f"app.patch.{patch['tool']}: {error}") from None
