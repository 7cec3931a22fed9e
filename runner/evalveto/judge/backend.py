"""Whatever gives the verdicts: a model, or the suite's own code."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Any, NamedTuple

from evalveto.call.targets.base import Answer, Isolation
from evalveto.checks.judged import JudgedCheck
from evalveto.formats.results import Observation
from evalveto.judge.question import Question
from evalveto.workspace.side import Workspace


class Ask(NamedTuple):
    check: JudgedCheck
    question: Question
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
