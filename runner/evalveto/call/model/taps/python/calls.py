"""Which call the running code works for. That follows it into tasks, threads, pools and child processes."""

from __future__ import annotations

import os
import posix
import sys
from _thread import _local, get_ident
from contextvars import ContextVar

from .hooks import SOCKET_VARIABLE, around

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from .deadlines import Timer

_CALL_VARIABLE, _CHILD_VARIABLE, _STARTING = "EVALVETO_CALL", "EVALVETO_CHILD", "start"


class Call:
    def __init__(self, id: str | None, in_child: bool = False) -> None:
        self.id = id
        self.in_child = in_child  # it began in another process, whose timers can't be seen from here
        self.timers: list[Timer] = []
        self.most_timers = 16  # before those that have ended are cleared out
        self.read_queues: set[int] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return Call, (self.id, True)


_UNKNOWN = Call(None)
_process = Call(os.environ.get(_CALL_VARIABLE, _STARTING) or None, _CHILD_VARIABLE in os.environ)
current: ContextVar[Call] = ContextVar("evalveto_call", default=_process)
os.register_at_fork(after_in_child=lambda: setattr(current.get(), "in_child", True))


def enter(id: str | None) -> None:
    """A worker's job or a service's request begins. One without an id, such as a health check, is the process's."""
    if id and _process.id == _STARTING:
        _process.id = None
        posix.putenv(_CALL_VARIABLE, "")  # for children; past `os`, where a worker would take it for the app's doing
    current.set(Call(id) if id else _process)


def _as(call: Call, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    token = current.set(call)
    try:
        return function(*arguments, **named)
    finally:
        current.reset(token)


_thread = _local()
starting_threads: set[int] = set()  # those that wait only for a new thread to start


class Job:
    """A function that a call hands to another thread or process."""

    def __init__(self, function: Callable[..., Any], pooled: bool) -> None:
        self.function, self.pooled, self.call = function, pooled, current.get()
        self.giver, self.parent = get_ident(), running_job()
        self.finished = self.loop_went_on = False
        events = sys.modules.get("asyncio.events")
        if loop := events and hasattr(events, "_get_running_loop") and events._get_running_loop():
            loop.call_soon(setattr, self, "loop_went_on", True)

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        _thread.job = self
        try:
            return _as(self.call, self.function, *arguments, **named)
        finally:
            _thread.job, self.finished = None, True

    def __reduce__(self) -> tuple[Any, ...]:
        from functools import partial

        if __file__.rpartition("/")[0] not in os.environ.get("PYTHONPATH", ""):  # the other process may have no tap
            return partial, (self.function,)
        return partial, (_as, self.call, self.function)

    def lineage(self) -> Iterator[Job]:
        job: Job | None = self
        while job:
            yield job
            job = job.parent


def running_job() -> Job | None:
    """This thread's, unless it has gone on to work for another call."""
    job: Job | None = getattr(_thread, "job", None)
    return job if job and job.call is current.get() else None


def patch_threads(threading: Any) -> None:
    @around(threading.Thread, "start")
    def start(original: Any, thread: Any) -> Any:
        job = Job(thread.run, pooled=False)

        def run() -> None:
            vars(thread).pop("run", None)
            job()

        thread.run = run
        starting_threads.add(job.giver)
        try:
            return original(thread)
        finally:
            starting_threads.discard(job.giver)


def patch_pool(module: Any) -> None:
    """Each job is its giver's. The pool's own threads and processes are no one's."""

    def give(original: Any, pool: Any, /, *arguments: Any, **named: Any) -> Any:
        if arguments:
            arguments = (Job(arguments[0], pooled=True), *arguments[1:])
        elif "func" in named:
            named["func"] = Job(named["func"], pooled=True)
        return _as(_UNKNOWN, original, pool, *arguments, **named)

    if pool := vars(module).get("ThreadPoolExecutor") or vars(module).get("ProcessPoolExecutor"):
        around(pool, "submit")(give)
        return
    around(module.Pool, "__init__")(lambda original, /, *rest, **named: _as(_UNKNOWN, original, *rest, **named))
    for name in ("apply_async", "_map_async", "imap", "imap_unordered"):
        around(module.Pool, name)(give)


def patch_queue(module: Any) -> None:
    """A thread or task that one call started may serve them all. It shows by taking from a queue that others fill."""
    suffix = "" if module.__name__ == "queue" else "_nowait"

    @around(module.Queue, f"put{suffix}")
    def put(original: Any, queue: Any, /, *arguments: Any, **named: Any) -> Any:
        call = current.get()
        # A pool of connections is no queue of work: a call gives back what it took, and urllib3's is a stack.
        is_pool = id(queue) in call.read_queues or isinstance(queue, module.LifoQueue)
        if call.id not in (None, _STARTING) and not is_pool:
            queue._evalveto_filler = call.id if getattr(queue, "_evalveto_filler", call.id) == call.id else ""
        return original(queue, *arguments, **named)

    @around(module.Queue, f"get{suffix}")
    def get(original: Any, queue: Any, /, *arguments: Any, **named: Any) -> Any:
        item = original(queue, *arguments, **named)
        if (call := current.get()).id:
            call.read_queues.add(id(queue))
            if getattr(queue, "_evalveto_filler", call.id) != call.id:
                current.set(_UNKNOWN)
        return item


def patch_processes(module: Any) -> None:
    @around(module.BaseProcess, "start")
    def start(original: Any, process: Any) -> Any:
        process._evalveto_call = current.get().id
        return original(process)

    @around(module.BaseProcess, "_bootstrap")
    def begin(original: Any, process: Any, /, *arguments: Any, **named: Any) -> Any:
        _process.id, _process.in_child = getattr(process, "_evalveto_call", None), True
        return _as(_process, original, process, *arguments, **named)


def patch_subprocess(subprocess: Any) -> None:
    @around(subprocess.Popen, "__init__")
    def start(original: Any, /, *arguments: Any, **named: Any) -> Any:
        env = os.environ if named.get("env") is None else named["env"]
        if len(arguments) <= 2 and env is not os.environb and SOCKET_VARIABLE in env:
            call = current.get()
            # A child that is talked to may serve other calls too, unless `run` waits for its end.
            lasts = named.get("stdin") == subprocess.PIPE and sys._getframe(2).f_globals is not vars(subprocess)
            id = None if lasts and (call is not _process or call.id == _STARTING) else call.id
            named["env"] = {**env, _CALL_VARIABLE: id or "", _CHILD_VARIABLE: "1"}
        return original(*arguments, **named)
