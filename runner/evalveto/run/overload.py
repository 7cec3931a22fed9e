"""Load that only the candidate can't bear. Retries and a lower pace would hide it, and it is the change's doing."""

import asyncio
from collections.abc import Awaitable
from typing import NamedTuple

from evalveto.call.model.watch import Sample
from evalveto.call.targets.base import Call
from evalveto.core.rules import LOAD
from evalveto.formats.report import Reason
from evalveto.formats.results import Observation, Side
from evalveto.run.draws import UNSHARED
from evalveto.run.executor import Executor


class _Wave(NamedTuple):
    failed: int
    slowest: float  # the seconds of any one turn


def _is_many(failed: int, of: int) -> bool:
    """A few may fail by chance."""
    return failed > 0 and 4 * failed >= of


def suspects(executor: Executor) -> list[int]:
    """The cases for a wave, if many of the candidate's calls were answered only at a further try."""
    candidate = executor.apps["candidate"]
    if "baseline" not in executor.apps or not candidate.stumbled or candidate.failure:
        return []
    planned = ((call, attempt) for call, attempt in executor.table.results.items() if call.purpose == "planned")
    faults = {call.case: attempt.fault for call, attempt in planned if call.side == "candidate"}
    # A case that fails even alone is an error already, and would take the others with it.
    answered = sorted((case for case in faults if not faults[case]), key=lambda case: case not in candidate.stumbled)
    wave = answered[: candidate.most_at_once]
    return wave if len(wave) > 1 and _is_many(len(candidate.stumbled.intersection(wave)), len(wave)) else []


async def _wave(executor: Executor, side: Side, positions: list[int]) -> _Wave:
    """All at once, and with no shared reply, which would spare a side the provider's queue."""
    app, cases = executor.apps[side].unprotected(len(positions)), executor.suite.cases

    def observe(at: int) -> Awaitable[Observation]:
        sample = Sample(cases[at].id, UNSHARED) if app.traffic else None
        return executor.observe(Call(side, at, 0), app, cases[at], sample)

    await observe(positions[0])  # a new process is slow at first
    app.stumbled.clear()
    seen = await asyncio.gather(*map(observe, positions))
    turns = (turn for last in seen for turn in (*(last.earlier_turns or ()), last))
    slowest = max(app.timeout if turn.fault == "timeout" else (turn.latency_ms or 0) / 1000 for turn in turns)
    return _Wave(len(app.stumbled), slowest)


async def only_the_candidates(executor: Executor, positions: list[int], control: Side) -> Reason | None:
    """Each side gets the same wave, by itself. The older one must bear it with time to spare."""
    older = await _wave(executor, control, positions)
    if older.failed or older.slowest > executor.apps[control].timeout / 2:
        return None
    failed = (await _wave(executor, "candidate", positions)).failed
    if not _is_many(failed, len(positions)):
        return None
    detail = (
        f"the candidate fails when calls overlap: of {len(positions)} at once, {failed} got no answer, and the "
        f"{control} bore them all. Look for a deadlock or a blocking call; if the app need not bear that many, lower "
        "`generation.concurrency`"
    )
    return Reason(LOAD, detail)
