"""Whatever gives the verdicts: a model, or the suite's own code."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Any, NamedTuple

import msgspec

from evalveto.call.reply import read_reply
from evalveto.call.targets.base import Answer, CallFailed, Isolation, Request, Setup
from evalveto.call.targets.registry import make_target
from evalveto.checks.judged import JudgedCheck
from evalveto.core.errors import Incomplete
from evalveto.core.rules import JUDGE
from evalveto.formats.judge import Judge
from evalveto.formats.results import Observation
from evalveto.judge.question import PairQuestion, Question
from evalveto.workspace.side import Workspace


class Ask(NamedTuple):
    check: JudgedCheck
    question: Question | PairQuestion
    again: bool = False  # the last reply had no verdict


class JudgeBackend:
    def __init__(self, parameters: dict[str, Any]) -> None:
        self.parameters = parameters  # as they are sent now
        self.refused: list[str] = []
        self.fingerprints: set[str] = set()
        self.address = ""

    async def start(self, workspace: Workspace | None, stack: AsyncExitStack) -> None:
        raise NotImplementedError

    async def send(self, ask: Ask, timeout: float, isolation: Isolation, before_call: Callable[[], None]) -> Answer:
        """Raises CallFailed. `before_call` must precede every request."""
        raise NotImplementedError

    def read(self, answer: Answer) -> Observation:
        """The reply's output, usage and model, or its `error`. A useless reply is paid for too."""
        raise NotImplementedError


class CodeJudge(JudgeBackend):
    """The suite's own function or command, run like the app."""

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
        is_pair = isinstance(question, PairQuestion)
        terms = {"criterion": check.text} if is_pair else {"rubric": check.text, "scale": check.rubric.scale}
        request = {"check": check.name, **terms, **msgspec.structs.asdict(question)}
        keywords = {"params": self.parameters} if "params" in self.target.keywords else {}
        before_call()
        return await self.target.call(Request(request, keywords, timeout, isolation))

    def read(self, answer: Answer) -> Observation:
        try:
            return read_reply(answer.value, self.judge.reply, whose="judge")
        except CallFailed as failure:
            return Observation(output=None, error=str(failure), retries=0)
