"""Importing the function, from this side's code alone."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


class OwnCodeOnly:
    """An import hook that keeps a checkout from running code out of the user's working tree.

    An editable install or a PYTHONPATH points there, and would have the baseline run the candidate's code.
    """

    def __init__(self, home: str, top: str, shared: list[str]) -> None:
        self.home, self.top = Path(home).resolve(), Path(top).resolve()
        allowed = (Path(path).resolve() for path in (top, sys.prefix, sys.base_prefix, *shared))
        self.allowed = [path for path in allowed if not self.home.is_relative_to(path)]

    def twin(self, path: str) -> str:
        """The same place in this checkout, for a path in the working tree."""
        real = Path(path).resolve()
        if not real.is_relative_to(self.home) or any(map(real.is_relative_to, self.allowed)):
            return path
        return str(self.top / real.relative_to(self.home))

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec is None or not spec.has_location or not spec.origin or (own := self.twin(spec.origin)) == spec.origin:
            return spec
        if not Path(own).exists():
            raise ModuleNotFoundError(f"No module named {name!r} in this commit, only in the working tree", name=name)
        return importlib.util.spec_from_file_location(name, own)

    def install(self) -> None:
        sys.path[:] = map(self.twin, sys.path)
        for name, module in list(sys.modules.items()):  # a .pth file or sitecustomize may have imported some
            file = getattr(module, "__file__", None)
            if name != "__main__" and file and file.startswith(str(self.home)) and self.twin(file) != file:
                del sys.modules[name]
        sys.meta_path.insert(0, self)


def load(setup: dict[str, Any]) -> Callable[..., Any]:
    where, _, name = setup["entry"].rpartition(":")
    root = Path(setup["root"])
    sys.path[:0] = [str(root), *([str(root / "src")] if (root / "src").is_dir() else [])]
    if setup["home"] != setup["top"]:
        OwnCodeOnly(setup["home"], setup["top"], setup["shared"]).install()
    found: Any = _load_file(Path(setup["folder"], where)) if where.endswith(".py") else importlib.import_module(where)
    for part in name.split("."):
        if not hasattr(found, part):
            raise ImportError(f"{where} has no `{name}`", name=where)
        found = getattr(found, part)
    if not callable(found):
        raise TypeError(f"{setup['entry']} is not a function")
    return found  # type: ignore[no-any-return]


def _load_file(file: Path) -> Any:
    sys.path.append(str(file.parent))
    if file.is_file() and (levels := re.findall(rb"(?m)^\s*from\s+(\.+)[\w.]*\s+import\b", file.read_bytes())):
        return _load_in_package(file.resolve(), max(map(len, levels)))
    # An adapter called app.py may well import the real `app`. Any other keeps the name that multiprocessing needs.
    usual = file.stem.isidentifier() and file.stem not in sys.modules and importlib.util.find_spec(file.stem)
    name = file.stem if usual and usual.origin == str(file) else f"evalveto_{file.stem}"
    spec = importlib.util.spec_from_file_location(name, file)
    if not file.is_file() or spec is None or spec.loader is None:
        raise ImportError(f"there is no {file.name} beside the config")
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _load_in_package(file: Path, levels: int) -> Any:
    """For relative imports. The package keeps the name by which the app knows it, where it has one."""
    top = file.parents[levels - 1]
    while (top.parent / "__init__.py").is_file() and top != top.parent:
        top = top.parent
    name = top.name
    known = name.isidentifier() and importlib.util.find_spec(name)
    if not known or top not in [Path(place).resolve() for place in known.submodule_search_locations or ()]:
        name = "evalveto_package"
        spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(top)]
        if (own := top / "__init__.py").is_file():
            spec = importlib.util.spec_from_file_location(name, own) or spec
        sys.modules[name] = package = importlib.util.module_from_spec(spec)
        if spec.loader:
            spec.loader.exec_module(package)
    return importlib.import_module(".".join([name, *file.relative_to(top).with_suffix("").parts]))


def keywords_of(function: Callable[..., Any]) -> list[str]:
    """Its parameters after the first, with `**` for any others."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[1:]
    except ValueError:  # a built-in
        return []
    named = [p.name for p in parameters if p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return named + ["**" for p in parameters if p.kind == p.VAR_KEYWORD]
