"""Trying again after a technical fault. An answer, right or wrong, is never tried again."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from evalveto.call.limiter import Limiter
from evalveto.call.target import Answer, CallFailed, Isolation
from evalveto.formats.results import Fault

_RETRIES: dict[Fault, int] = {"throttled": 10, "unavailable": 4, "timeout": 1, "crash": 2}


class Tried(NamedTuple):
    outcome: Answer | CallFailed
    retries: int


async def persist(call: Callable[[Isolation], Awaitable[Answer]], limiter: Limiter) -> Tried:
    """`call` is kept further from other calls after each crash or time-out, which may have been theirs."""
    faults: list[Fault] = []
    while True:
        await limiter.acquire()
        failure = None
        isolation = Isolation(min(faults.count("crash") + faults.count("timeout"), Isolation.FRESH))
        try:
            return Tried(await call(isolation), len(faults))
        except CallFailed as error:
            failure = error
        finally:
            limiter.release(failure)
        so_far = faults.count(failure.fault)
        if (
            so_far >= _RETRIES.get(failure.fault, 0)
            or (failure.fault == "crash" and not failure.had_company)
            or (failure.fault == "throttled" and limiter.exhausted)
        ):
            return Tried(failure, len(faults))
        faults.append(failure.fault)
        if failure.retry_after is not None:
            await asyncio.sleep(failure.retry_after)
        elif failure.fault in ("throttled", "unavailable"):
            await asyncio.sleep(min(8, 0.25 * 2**so_far) * random.uniform(1, 1.5))
