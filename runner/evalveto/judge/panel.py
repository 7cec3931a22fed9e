"""A run's judges."""

from collections.abc import Mapping
from contextlib import AsyncExitStack

from evalveto.call.spending import Spending
from evalveto.checks.base import Caller
from evalveto.core.errors import Incomplete
from evalveto.formats.judge import JudgeVersion, StoredVerdict
from evalveto.privacy.redactor import Redactor
from evalveto.suite.model import Suite
from evalveto.workspace.side import Workspace


class Panel:
    def __init__(
        self, suite: Suite, variables: Mapping[str, str], redactor: Redactor, spending: Spending, ceiling: int
    ) -> None:
        self.verdicts: dict[str, StoredVerdict] = {}  # the cache fills this before the calls, and keeps it after them
        self.reused = 0
        self.retries = 0
        raise Incomplete("judge", "no judge can be called yet")

    async def start(self, workspace: Workspace | None, stack: AsyncExitStack) -> dict[str, Caller]:
        return {}

    def versions(self) -> list[JudgeVersion]:
        return []

    def notes(self) -> list[str]:
        return []
