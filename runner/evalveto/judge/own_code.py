"""A judge that is the suite's own function or command, run like the app."""

from collections.abc import Callable
from contextlib import AsyncExitStack

import msgspec

from evalveto.call.reply import read_reply
from evalveto.call.targets.base import Answer, CallFailed, Isolation, Request, Setup
from evalveto.call.targets.registry import make_target
from evalveto.core.errors import Incomplete
from evalveto.core.rules import JUDGE
from evalveto.formats.judge import Judge
from evalveto.formats.results import Observation
from evalveto.judge.backend import Ask, JudgeBackend
from evalveto.workspace.side import Workspace


class CodeJudge(JudgeBackend):
    def __init__(self, judge: Judge, start_timeout: float) -> None:
        super().__init__(({"model": judge.model} if judge.model else {}) | judge.params)
        self.judge, self.start_timeout = judge, start_timeout

    async def start(self, workspace: Workspace | None, stack: AsyncExitStack) -> None:
        assert workspace, "whoever seats such a judge has made the candidate ready"
        self.target = make_target(self.judge, Setup(workspace, self.start_timeout, check=True))
        stack.push_async_callback(self.target.close)
        try:
            await self.target.start()
        except CallFailed as failure:
            raise Incomplete(JUDGE, f"the judge won't start: {failure}") from None

    async def send(self, ask: Ask, timeout: float, isolation: Isolation, before_call: Callable[[], None]) -> Answer:
        check, question, _ = ask
        request = {"check": check.name, "rubric": check.text, "scale": check.rubric.scale}
        request |= msgspec.structs.asdict(question)
        keywords = {"params": self.parameters} if "params" in self.target.keywords else {}
        before_call()
        return await self.target.call(Request(request, keywords, timeout, isolation))

    def read(self, answer: Answer) -> Observation:
        try:
            return read_reply(answer.value, self.judge.reply)
        except CallFailed as failure:
            error = str(failure).replace("app.reply", "judge.reply").replace("the app", "the judge")
            return Observation(output=None, error=error, retries=0)
