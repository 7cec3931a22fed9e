"""Importing the function, from this side's code alone."""

from __future__ import annotations

import gc
import importlib
import importlib.machinery
import importlib.util
import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

_RARELY = 49_999  # new objects between two collections; an app is unlikely to choose the same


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


class Method(NamedTuple):
    """One that needs an instance of its class."""

    owner: type
    name: str


def set_paths(setup: dict[str, Any]) -> None:
    where, root = setup["entry"].rpartition(":")[0], Path(setup["root"])
    sys.path[:0] = [str(root), *([str(root / "src")] if (root / "src").is_dir() else [])]
    if setup["home"] != setup["top"]:
        OwnCodeOnly(setup["home"], setup["top"], setup["shared"]).install()
    if where.endswith(".py"):
        sys.path.append(str(Path(setup["folder"], where).parent))


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """Importing an SDK leaves little garbage, and looking for it takes a tenth of the time."""
    usual = gc.get_threshold()
    gc.set_threshold(_RARELY)
    try:
        yield
    finally:
        if gc.get_threshold() == (_RARELY, *usual[1:]):  # else the app has set its own
            gc.set_threshold(*usual)


def load(setup: dict[str, Any]) -> Any:
    where, _, name = setup["entry"].rpartition(":")
    found: Any = _load_file(Path(setup["folder"], where)) if where.endswith(".py") else importlib.import_module(where)
    for part in name.split("."):
        owner, attribute = found, part.removesuffix("()")
        if not hasattr(owner, attribute):
            import difflib

            hint = "".join(f"; did you mean `{near}`?" for near in difflib.get_close_matches(attribute, dir(owner), 1))
            raise ImportError(f"{where} has no `{name}`{hint}", name=where)
        found = getattr(owner, attribute) if part == attribute else getattr(owner, attribute)()
    if isinstance(owner, type) and inspect.isfunction(inspect.getattr_static(owner, part, None)):
        first = next(iter(inspect.signature(found).parameters), None)
        return Method(owner, part) if first == "self" and not setup["check"] else found
    return found


def _load_file(file: Path) -> Any:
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
