"""Which of two answers is better. The judge sees them in both orders, and nothing that tells which is new."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from evalveto.checks.base import Context
from evalveto.checks.judged import PairwiseCheck
from evalveto.core.values import MISSING
from evalveto.formats.case import Case, question_of
from evalveto.formats.judge import StoredVerdict
from evalveto.formats.results import Observation
from evalveto.judge.question import PairQuestion, graded_part, without_secrets
from evalveto.judge.verdict import SWAPPED, TIE
from evalveto.redact.redactor import Redactor


def compared_part(check: PairwiseCheck, case: Case, observed: Observation) -> Any:
    """The answer or its field, or MISSING. Of a conversation, the whole of it, since any turn may have changed."""
    parts = [graded_part(check, Context(case, turn)) for turn in observed.turns]
    if not case.turns or all(part is MISSING for part in parts):
        return parts[-1]
    return [
        {"role": role, "content": None if content is MISSING else content}
        for turn, part in zip(case.turns, parts, strict=True)
        for role, content in (("user", turn.input), ("assistant", part))
    ]


class BothOrders(NamedTuple):
    """Each verdict names the winner by its place in its own request."""

    as_given: StoredVerdict
    swapped: StoredVerdict

    @property
    def winners(self) -> tuple[int, int]:
        """By their places as given."""
        return self.as_given.score, SWAPPED[self.swapped.score]

    @property
    def is_split(self) -> bool:
        return len(set(self.winners)) > 1

    @property
    def winner(self) -> int:
        return TIE if self.is_split else self.winners[0]


async def in_both_orders(
    ask: Callable[[PairQuestion], Awaitable[StoredVerdict]], case: Case, first: Any, second: Any, view: Redactor
) -> BothOrders:
    """Raises what `ask` raises."""

    def question(*answers: Any) -> PairQuestion:
        text = without_secrets(view)
        return PairQuestion(text(question_of(case)), *map(text, answers))

    questions = question(first, second), question(second, first)
    in_turn = sorted(set(questions))  # so that the order of the requests tells nothing either
    verdicts = {}
    for asked, verdict in zip(in_turn, await asyncio.gather(*map(ask, in_turn), return_exceptions=True), strict=True):
        if isinstance(verdict, BaseException):
            raise verdict
        verdicts[asked] = verdict
    return BothOrders(*(verdicts[asked] for asked in questions))
