"""A program in any language: one process for each call."""

import asyncio
import shutil
import time

import msgspec

from evalveto.call.faults import classify_log
from evalveto.call.model.protocol import CALL_VARIABLE, GATEWAY_PATH
from evalveto.call.process import Child
from evalveto.call.targets.base import (
    DEFAULT_KEYWORDS,
    Answer,
    CallFailed,
    Request,
    Setup,
    Target,
    oversized,
    timed_out,
)
from evalveto.core import limits


class CommandTarget(Target):
    starts_processes = True

    def __init__(self, command: list[str], setup: Setup) -> None:
        self.command, self.workspace = command, setup.workspace
        self.running = 0
        self.keywords = Target.keywords if any("{session}" in word for word in command) else DEFAULT_KEYWORDS

    async def start(self) -> None:
        program = self.command[0]
        place = str(self.workspace.root / program) if "/" in program else program
        if not shutil.which(place, path=self.workspace.env.get("PATH")):
            raise CallFailed("start", f"`{program}` is not installed here, or is not executable")

    async def call(self, request: Request) -> Answer:
        line = msgspec.json.encode({"input": request.input, **request.keywords}) + b"\n"
        started = time.perf_counter()
        env = self.workspace.env
        if call_id := request.call_id:
            env = {name: value.replace(GATEWAY_PATH, GATEWAY_PATH + call_id) for name, value in env.items()}
            env[CALL_VARIABLE] = call_id
        command = [word.replace("{session}", request.keywords.get("session", "")) for word in self.command]
        child = await Child.spawn(command, self.workspace._replace(env=env), line)
        if request.pids is not None:
            request.pids.append(child.transport.get_pid())
        self.running += 1
        had_company = self.running > 1
        try:
            finished, _ = await asyncio.wait([child.exited], timeout=request.timeout)
            seconds = time.perf_counter() - started
        finally:
            self.running -= 1
            had_company |= self.running > 0
            await child.stop()
        if not finished:
            raise timed_out(request.timeout)
        if len(child.output) > limits.ANSWER_BYTES:
            raise oversized()
        if child.may_have_run_out:
            raise CallFailed("crash", f"the command {child.last_words()}", had_company=had_company)
        if child.transport.get_returncode():
            raise classify_log(f"the command {child.last_words()}", child.log)
        if not child.output:
            raise CallFailed("exception", f"the command printed nothing and {child.last_words()}")
        return Answer(child.output.decode(errors="replace").removesuffix("\n").removesuffix("\r"), seconds)
