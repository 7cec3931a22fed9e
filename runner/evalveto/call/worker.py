"""Runs one Python function for evalveto, under the app's own interpreter. Standard library only, Python 3.9 on.

Messages travel over an inherited socket, so nothing that the app prints can disturb them. The first line is the
set-up; each later one is `[id, input, keywords]`. A reply is `ID<tab>JSON`, with id 0 for the set-up.
"""

from __future__ import annotations

import os
import sys

if __name__ == "__main__":
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]  # this file's folder, whose modules must not hide the app's
    sys.path.insert(0, os.__file__.rpartition("/")[0])  # nor may a queue.py on PYTHONPATH hide the standard one

import contextlib
import importlib
import importlib.machinery
import importlib.util
import inspect
import json
import queue
import re
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Set
from pathlib import Path, PurePath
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


class CheckContext(dict):  # type: ignore[type-arg]
    """What the suite's own checks get: `context.output` and `context["output"]` both work."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"a check's context has no `{name}`; it has {', '.join(self)}")
        return self[name]


class ToolError(Exception):
    """A scripted tool failed."""

    status = 424  # as over HTTP; it tells the runner that the provider is not at fault


class ToolTimeout(ToolError, TimeoutError):
    """A scripted tool timed out, and may or may not have written."""


class Tools:
    """The `tools` argument: `tools.NAME(**arguments)`, `tools.call(name, arguments)` or `await tools.acall(...)`."""

    Error, Timeout = ToolError, ToolTimeout

    def __init__(self, url: str) -> None:
        from concurrent.futures import ThreadPoolExecutor

        self.url = url
        self._thread = ThreadPoolExecutor(1)  # one, so that gathered calls get their numbers in order

    def call(self, name: str, arguments: Any = None, /, **named: Any) -> Any:
        """`arguments` may be the JSON text that a model wrote."""
        from http.client import HTTPConnection
        from urllib.parse import quote, urlsplit

        given = json.loads(arguments) if isinstance(arguments, str) and arguments else arguments or {}
        body = json.dumps({**given, **named}, default=_as_argument)
        address = urlsplit(self.url)
        connection = HTTPConnection(address.netloc)
        try:
            connection.request("POST", f"{address.path}/{quote(name, safe='')}", body.encode())
            reply = json.load(connection.getresponse())
        finally:
            connection.close()
        if error := reply.get("error"):
            raise (ToolTimeout if error["type"] == "timeout" else ToolError)(error["message"])
        return reply["result"]

    async def acall(self, name: str, arguments: Any = None, /, **named: Any) -> Any:
        import asyncio

        return await asyncio.wrap_future(self._thread.submit(self.call, name, arguments, **named))

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if not isinstance(name, str):  # or `in` and `for` would never end
            raise TypeError("tools are looked up by name")
        return lambda arguments=None, /, **named: self.call(name, arguments, **named)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]


def _as_argument(value: Any) -> Any:
    if type(value).__module__ not in ("datetime", "decimal"):
        with contextlib.suppress(TypeError):
            return _plain(value)
    return str(value)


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


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is None:
            return
        yield error
        error = _first_member(error) or error.__cause__ or error.__context__


def _first_member(error: BaseException) -> BaseException | None:
    """Of an exception group, as a task group raises. Its own text says only how many there are."""
    return error.exceptions[0] if type(error).__name__.endswith("ExceptionGroup") else None  # type: ignore[attr-defined]


def describe(error: BaseException, root: str) -> dict[str, Any]:
    """The facts from which the runner tells throttling and outages from the app's own mistakes."""
    while member := _first_member(error):
        error = member
    facts: dict[str, Any] = {"kind": type(error).__name__, "message": str(error), "names": [], "headers": {}}
    frame = error.__traceback__
    while frame:
        if (file := Path(frame.tb_frame.f_code.co_filename)).is_relative_to(root) and str(file) != __file__:
            facts["place"] = f"{file.relative_to(root)}:{frame.tb_lineno}"
        # The innermost frame decides. The worker's other functions may call the app's compiled code.
        own = ("load", "_load_file", "find_spec", "_plain", "__getattr__")
        facts["ours"] = str(file) == __file__ and frame.tb_frame.f_code.co_name in own
        frame = frame.tb_next
    if isinstance(error, ImportError):
        facts["missing"] = error.name or ""
    for cause in _causes(error):
        if isinstance(cause, ToolError) and "APIConnectionError" in facts["names"]:
            break  # the model's API failed while the app was handling this
        facts["names"] += (classes := [kind.__name__ for kind in type(cause).__mro__])
        if not {"HTTPException", "APIException"}.intersection(classes):  # a web framework's: the app's own answer
            _note_reply(cause, facts)
    return facts


def _note_reply(error: BaseException, facts: dict[str, Any]) -> None:
    """What a client's error holds of the provider's reply."""
    response = getattr(error, "response", None)
    holders = [error, response]
    statuses = [getattr(holder, name, None) for holder in holders for name in ("status_code", "status")]
    headers = [getattr(holder, "headers", None) for holder in holders]
    codes = [getattr(error, "type", None)]
    if hasattr(error, "response") or hasattr(error, "body"):  # any error may have a `code`
        codes.append(getattr(error, "code", None))
    if isinstance(response, dict) and isinstance(response.get("Error"), dict):  # botocore's
        about = response.get("ResponseMetadata", {})
        statuses.append(about.get("HTTPStatusCode"))
        headers.append(about.get("HTTPHeaders"))
        codes.append(response["Error"].get("Code"))
    facts["names"] += [code for code in codes if isinstance(code, str)]
    for status in (*statuses, *codes):
        if isinstance(status, int) and 400 <= status < 600:
            facts.setdefault("status", status)
    for found in headers:
        if found is not None and hasattr(found, "items"):
            facts["headers"].update({str(k).lower(): str(v) for k, v in found.items() if "retry" in str(k).lower()})
    # The reply's body, where it has been read: httpx and requests leave a spent quota out of their message.
    if isinstance(body := getattr(response, "_content", None), bytes):
        facts.setdefault("body", body[:2000].decode(errors="replace"))


def _plain(value: Any) -> Any:
    """A step towards JSON: apps often return their SDK's or their own typed objects."""
    import dataclasses
    import datetime
    import decimal
    import enum
    import uuid

    kind = type(value)
    if hasattr(value, "model_dump"):
        # Aliases are a model's names in JSON. These libraries' users know their objects by the fields' own names.
        options = {} if kind.__module__.startswith(("google.", "llama_index.")) else {"by_alias": True}
        try:
            return value.model_dump(mode="json", **options)
        except ValueError:  # a field holds what pydantic can't write, such as a numpy number
            return value.model_dump(**options)
    if hasattr(kind, "__fields__") and hasattr(kind, "dict"):  # pydantic 1
        return value.dict(by_alias=True)
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, decimal.Decimal):
        return int(value) if value.is_finite() and value == value.to_integral_value() else float(value)
    if isinstance(value, (uuid.UUID, PurePath)):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        return sorted(value, key=lambda item: (0, item) if isinstance(item, (int, float)) else (1, str(item)))
    if hasattr(kind, "to_dict") and hasattr(kind, "columns"):  # a pandas table
        return value.to_dict("records")
    if hasattr(kind, "tolist"):  # numpy's numbers and arrays, and what imitates them
        letter = getattr(getattr(value, "dtype", None), "kind", None)
        if letter not in ("f", "M"):
            return value.tolist()
        # tolist would turn a float32's 0.1 into 0.10000000149, and a time into a count of nanoseconds.
        return list(value) if value.ndim else float(str(value)) if letter == "f" else str(value)
    raise TypeError(f"it returned a {kind.__name__}, which is neither text nor a JSON value")


def _with_plain_keys(value: Any) -> Any:
    """json asks `_plain` about values only."""
    if isinstance(value, dict):
        return {_with_plain_keys(key): _with_plain_keys(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return tuple(map(_with_plain_keys, value))
    return value if value is None or isinstance(value, (str, int, float)) else _with_plain_keys(_plain(value))


class WorkingDirectory:
    """It belongs to the whole process, so a call that changes it would disturb the others."""

    def __init__(self) -> None:
        self.home: str | None = None  # where importing the app left it
        self.moved = False
        os.chdir, os.fchdir = self._watched(os.chdir), self._watched(os.fchdir)

    def _watched(self, change: Callable[..., None]) -> Callable[..., None]:
        def watched(*arguments: Any, **named: Any) -> None:
            before = os.stat(".")  # noqa: PTH116
            change(*arguments, **named)
            self.moved |= self.home is not None and not os.path.samestat(before, os.stat("."))  # noqa: PTH116

        return watched


class Worker:
    def __init__(self, channel: socket.socket) -> None:
        self.channel = channel
        self.lines = channel.makefile("rb")
        self.setup = json.loads(self.lines.readline())
        self.encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_plain).encode
        self.lock = threading.Lock()
        self.jobs: queue.SimpleQueue[list[Any]] = queue.SimpleQueue()
        self.replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.dispatch: Callable[[list[Any]], object] = self.jobs.put
        self.pending: set[int] = set()
        self.overlapped = False  # two calls have been under way at once
        self.directory = WorkingDirectory()
        self.threads = 1
        self.loop: Any = None
        self.forked = False
        os.register_at_fork(after_in_child=lambda: setattr(self, "forked", True))

    def send(self, number: int, message: dict[str, Any]) -> None:
        if self.forked:  # a copy that the app made must not answer for it
            os._exit(0)
        if self.directory.moved and self.overlapped:
            message = {"disturbed": True}
        elif self.directory.moved and self.directory.home:
            os.chdir(self.directory.home)
            message["moved"] = True
        try:
            text = self.encode(message)
        except TypeError:
            text = self.encode(_with_plain_keys(message))
        data = text.encode("utf-8", "replace")
        if len(data) > self.setup["limit"]:
            data = b'{"oversized": true}'
        self.pending.discard(number)
        self.replies.put(b"%d\t%s\n" % (number, data))

    def write(self) -> None:
        """Replies that are ready together go out together: waking the runner costs more than a quick call."""
        while True:
            ready = [self.replies.get()]
            ready += (self.replies.get() for _ in range(self.replies.qsize()))
            self.channel.sendall(b"".join(ready))

    def fail(self, number: int, error: BaseException) -> None:
        if self.forked:
            code = (error.code or 0) if isinstance(error, SystemExit) else 1
            os._exit(code if isinstance(code, int) else 1)
        try:
            facts = describe(error, self.setup["root"])
        except Exception:  # its __str__, or one of its properties, is broken too
            facts = {"kind": type(error).__name__, "message": "", "names": [], "headers": {}}
        self.send(number, {"error": facts})

    def listen(self) -> None:
        try:
            for line in self.lines:
                job = json.loads(line.decode())
                self.pending.add(job[0])
                self.overlapped |= len(self.pending) > 1
                self.dispatch(job)
        finally:  # the runner is gone, and nothing may outlive it
            os.killpg(0, signal.SIGKILL)

    def serve(self) -> None:
        listener = threading.Thread(target=self.listen, daemon=True)
        listener.start()
        threading.Thread(target=self.write, daemon=True).start()
        try:
            self.function = load(self.setup)
            self.directory.home = str(Path.cwd())
            ready = {"value": keywords_of(self.function)}
        except BaseException as error:
            self.fail(0, error)
            listener.join()  # until the runner has read that, and ends this process
            return
        if inspect.iscoroutinefunction(self.function):
            import asyncio

            self.loop = asyncio.new_event_loop()
            asyncio.set_event_loop(self.loop)
            self.dispatch = lambda job: self.in_loop(job[0], self.call_later(job), None)
            self.send(0, ready)
            self.loop.run_forever()
        else:
            self.dispatch = self.to_a_thread
            self.send(0, ready)
            self.work()  # calls that never overlap all run here, on the main thread

    def to_a_thread(self, job: list[Any]) -> None:
        if len(self.pending) > self.threads:
            self.threads += 1
            threading.Thread(target=self.work, daemon=True).start()
        self.jobs.put(job)

    def call(self, job: list[Any]) -> Any:
        _, argument, keywords = job
        if "tools" in keywords:
            keywords["tools"] = Tools(keywords["tools"])
        return self.function(CheckContext(argument) if self.setup["check"] else argument, **keywords)

    async def call_later(self, job: list[Any]) -> Any:
        return await self.call(job)

    def work(self) -> None:
        while True:
            job = self.jobs.get()
            started = time.perf_counter()
            try:
                value = self.call(job)
                if hasattr(type(value), "__await__"):  # a plain function that wraps an async one
                    self.in_loop(job[0], value, started)
                else:
                    self.send(job[0], {"value": value, "seconds": time.perf_counter() - started})
            except BaseException as error:
                self.fail(job[0], error)

    def in_loop(self, number: int, awaitable: Any, started: float | None) -> None:
        import asyncio

        async def finish() -> None:
            begun = started or time.perf_counter()
            try:
                self.send(number, {"value": await awaitable, "seconds": time.perf_counter() - begun})
            except BaseException as error:
                self.fail(number, error)

        with self.lock:
            if self.loop is None:
                self.loop = asyncio.new_event_loop()
                threading.Thread(target=self.loop.run_forever, daemon=True).start()
        asyncio.run_coroutine_threadsafe(finish(), self.loop)


if __name__ == "__main__":
    inherited = socket.socket(fileno=int(sys.argv.pop()))
    inherited.set_inheritable(False)
    inherited.setblocking(True)
    Worker(inherited).serve()
