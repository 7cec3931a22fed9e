"""Which call's script a patched function gets. The tap follows a call into its threads, pools and tasks."""

from __future__ import annotations

import _thread
import contextlib
import importlib
import json
import os
import secrets
import socket
import sys
import threading
import types
from collections.abc import Callable
from contextvars import copy_context
from pathlib import Path
from typing import Any

from ..errors import PatchError
from ..tools import Tools
from . import background
from .rewrite import Rewriter
from .sites import find
from .stand_ins import StandIns, ask_the_worker


class _Call:
    def __init__(self, tools: Tools | None) -> None:
        self.tools = tools
        self.refusal: str | None = None
        self.disturbed = False
        self.work: list[background.IsDone] = []


def _tap() -> Any:
    """Its part that follows calls, also where the model's traffic isn't watched."""
    if "_evalveto_tap" not in sys.modules:
        package = sys.modules["_evalveto_tap"] = types.ModuleType("_evalveto_tap")
        package.__path__ = [str(Path(__file__).parents[2] / "model" / "taps" / "python")]
        importlib.import_module("_evalveto_tap.hooks").install(only="calls")
    return importlib.import_module("_evalveto_tap.calls")


class Patches:
    def __init__(self, patches: list[dict[str, Any]], setup: dict[str, Any]) -> None:
        self.tap, self.pid = _tap(), os.getpid()
        self.lock = threading.Lock()
        self.calls: dict[str, _Call] = {}  # those under way
        self.ids: dict[int, str] = {}
        self.attempts: set[str] = set()  # that this process has worked for; two are as good as many
        self.had_strays = self.has_sessions = False
        own = {patch["tool"] for patch in patches if not patch["lent"]}
        sites, faults = [], []
        for patch in patches:
            try:
                sites += [[*site, patch["tool"]] for site in find(patch, setup, patch["tool"] not in own)]
            except PatchError as error:
                faults.append(str(error))
        if faults and not setup["check"]:  # the app's own worker says so, and a check needn't import the app
            raise PatchError(f"can't patch {' | '.join(faults)}")
        self.unpatched = sorted({patch["tool"] for patch in patches} - {site[-1] for site in sites})
        listener = socket.create_server(("127.0.0.1", 0))
        self.address = [listener.getsockname()[1], secrets.token_hex(16)]
        threading.Thread(target=self._serve_children, args=[listener], daemon=True).start()
        Rewriter({"sites": sites, "address": self.address}, StandIns(self._tools_for)).install()
        background.watch(self._started)

    def _started(self, is_done: background.IsDone) -> None:
        if (call := self.calls.get(self.tap.current.get().id)) and call.tools:
            call.work.append(is_done)

    def once_idle(self, number: int, finish: Callable[[], None]) -> None:
        """Calls `finish` when what the call has started is done. Its event loop or its thread goes on meanwhile."""
        call = self.calls.get(self.ids.get(number, ""))
        if not (call and background.is_running(work := call.work)):
            return finish()
        context = copy_context()

        def wait() -> None:
            background.wait_for(work)
            context.run(finish)

        _thread.start_new_thread(wait, ())  # past the watch, or it would wait for itself
        return None

    def begin(self, number: int, call_id: str | None, session: str | None, tools: Tools | None) -> None:
        if call_id is None:
            self.tap.enter(call_id := f"job-{number}")
        with self.lock:
            self.ids[number], self.calls[call_id] = call_id, _Call(tools)
            if len(self.attempts) < 2:
                self.attempts.add(session or call_id)
            self.has_sessions = session is not None

    def end(self, number: int) -> tuple[PatchError | None, dict[str, Any]]:
        """What the call is failed for, even if the app has caught it; and what else the runner must know."""
        with self.lock:
            call = self.calls.pop(self.ids.pop(number, ""), _Call(None))
        if call.disturbed:
            return None, {"disturbed": True}
        is_spoilt = self.had_strays and not self.has_sessions  # the next call would only be disturbed here
        return PatchError(call.refusal) if call.refusal else None, {"spoilt": True} if is_spoilt else {}

    def _tools_for(self, tool: str) -> Tools:
        if os.getpid() != self.pid:
            return ask_the_worker(self.address, tool)
        return self._tools_of(self.tap.current.get().id, tool)

    def _tools_of(self, call_id: str | None, tool: str) -> Tools:
        with self.lock:
            call = self.calls.get(call_id or "") or self._only_call(tool)
        if call.tools is None:
            call.refusal = f"the app called the patched `{tool}`, and the case has no `tools` to script it"
            raise PatchError(call.refusal)
        return call.tools

    def _only_call(self, tool: str) -> _Call:
        """For work that can't be followed, such as a queue's or a child's. It may be that of any call so far."""
        if not self.attempts:
            raise PatchError(f"the app called the patched `{tool}` as it was imported, when no case can script it")
        self.had_strays = True
        if len(self.attempts) == len(self.calls) == 1:
            return next(iter(self.calls.values()))
        for call in self.calls.values():
            call.disturbed = True  # so it runs again, at last in a process of its own
        raise PatchError(f"the app called the patched `{tool}` outside any case")

    def _serve_children(self, listener: socket.socket) -> None:
        while True:
            with listener.accept()[0] as child, contextlib.suppress(OSError, ValueError, TypeError):
                child.settimeout(5)
                token, tool = json.loads(child.makefile("rb").readline(4096))
                if secrets.compare_digest(token, self.address[1]):
                    try:
                        reply = [self._tools_of(None, tool).url, None]
                    except PatchError as error:
                        reply = [None, str(error)]
                    child.sendall(json.dumps(reply).encode() + b"\n")
