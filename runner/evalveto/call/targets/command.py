"""A program in any language: one process for each call."""

import asyncio
import shutil
import time
from typing import Any

import msgspec

from evalveto.call.faults import classify_log
from evalveto.call.process import Child
from evalveto.call.targets.base import Answer, CallFailed, Isolation, Target, oversized, timed_out
from evalveto.core import limits
from evalveto.workspace.side import Workspace


class CommandTarget(Target):
    def __init__(self, command: list[str], workspace: Workspace) -> None:
        self.command, self.workspace = command, workspace

    async def start(self) -> None:
        program = self.command[0]
        place = str(self.workspace.root / program) if "/" in program else program
        if not shutil.which(place, path=self.workspace.env.get("PATH")):
            raise CallFailed("start", f"`{program}` is not installed here, or is not executable")

    async def call(self, argument: Any, keywords: dict[str, Any], timeout: float, isolation: Isolation) -> Answer:
        request = msgspec.json.encode({"input": argument, **keywords}) + b"\n"
        started = time.perf_counter()
        child = await Child.spawn(self.command, self.workspace, request)
        try:
            finished, _ = await asyncio.wait([child.exited], timeout=timeout)
            seconds = time.perf_counter() - started
        finally:
            await child.stop()
        if not finished:
            raise timed_out(timeout)
        if len(child.output) > limits.ANSWER_BYTES:
            raise oversized()
        if child.transport.get_returncode():
            raise classify_log(f"the command {child.last_words()}", child.log)
        if not child.output:
            raise CallFailed("exception", f"the command printed nothing and {child.last_words()}")
        return Answer(child.output.decode(errors="replace").removesuffix("\n").removesuffix("\r"), seconds)
