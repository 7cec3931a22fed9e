"""Trying a call again after a technical fault."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Container

from msgspec import Struct

from evalveto.call.limiter import RETRIES, Limiter
from evalveto.call.load import Blame
from evalveto.call.starts import Starts
from evalveto.call.targets.base import Answer, CallFailed, GaveUp, Isolation
from evalveto.formats.results import Fault

_ISOLATIONS = tuple(Isolation)


class Tried(Struct, frozen=True):
    outcome: Answer | CallFailed
    retries: int


def _isolation_after(faults: list[Fault]) -> Isolation:
    return _ISOLATIONS[min(faults.count("crash") + faults.count("timeout"), 2)]


async def with_retries(
    call: Callable[[Isolation], Awaitable[Answer]],
    limiter: Limiter,
    final: Container[Fault] = (),
    faults: list[Fault] | None = None,
    may_resend: Callable[[], bool] = lambda: True,
    starts: Starts | None = None,
) -> Tried:
    """`call` is kept further from other calls after each crash or time-out, which may have been theirs.

    Where `may_resend` says no, the next try is the caller's, which passes the same `faults` again.
    """
    faults = [] if faults is None else faults
    before, since = len(faults), None
    blame: Blame = "app"
    handed_back: CallFailed | None = None
    while True:
        if blame != "alone":  # that one is given its place
            await limiter.acquire(urgent="timeout" in faults)
        if starts:  # before its clock runs
            await starts.wait_for_room()
        place = limiter.begin()
        since = place.at if since is None else since
        outcome: Answer | CallFailed | None = None
        try:
            outcome = await call(_isolation_after(faults) if faults else _ISOLATIONS[0])
        except CallFailed as error:
            outcome = error.outcome if isinstance(error, GaveUp) and not limiter.doubts_giving_up else error
        finally:
            is_final = isinstance(outcome, CallFailed) and outcome.fault in final
            known = limiter.release(place, None if is_final else outcome, faults, since)
        blame = known if isinstance(known, str) else await limiter.learn(known)
        retries = len(faults) - before
        if isinstance(outcome, Answer):
            if handed_back:
                return Tried(handed_back, retries)
            if blame == "app" or faults.count("throttled") >= RETRIES["throttled"]:
                return Tried(outcome, retries)
            outcome = CallFailed("throttled", "other calls slowed this one")
        if isinstance(outcome, GaveUp) and blame == "app":
            return Tried(handed_back or outcome.outcome, retries)
        so_far = faults.count(outcome.fault)
        if blame == "app" and (
            so_far >= RETRIES.get(outcome.fault, 0)
            or is_final
            or (outcome.fault == "crash" and not outcome.had_company)
            or (outcome.fault == "throttled" and limiter.exhausted)
        ):
            return Tried(outcome, retries)
        faults.append("throttled" if blame == "load" or isinstance(outcome, GaveUp) else outcome.fault)
        if blame != "alone" and outcome.retry_after is not None:
            await asyncio.sleep(outcome.retry_after)
        elif blame == "app" and outcome.fault in ("throttled", "unavailable"):
            await asyncio.sleep(min(8, 0.25 * 2**so_far) * random.uniform(1, 1.5))
        if not may_resend():
            if blame != "alone":
                return Tried(outcome, retries + 1)
            handed_back = outcome  # it is sent all the same, to see how it fares, and its answer is dropped
