"""The pace of calls, against servers that are simulated on a clock that jumps, so that hours take no time."""

import asyncio
import random
from collections import Counter
from statistics import fmean

import pytest

from evalveto.call.lanes import for_each_bounded
from evalveto.call.limiter import Limiter
from evalveto.call.retries import with_retries
from evalveto.call.targets.base import Answer, CallFailed, GaveUp, timed_out
from evalveto.core.progress import Progress
from tests.support.clock import JumpingLoop

TIMEOUT = 45


def now():
    return asyncio.get_running_loop().time()


def took(seconds, spread):
    return seconds * random.lognormvariate(0, spread)


def roomy(seconds, spread=0):
    return lambda number: asyncio.sleep(took(seconds, spread))


def queueing(seconds, at_once=1, spread=0, drops=False):
    """Unless it `drops` them, it works off the requests that their client has given up on, too."""
    room = asyncio.Semaphore(at_once)

    async def serve():
        async with room:
            await asyncio.sleep(took(seconds, spread))

    return lambda number: serve() if drops else asyncio.shield(serve())


def refusing(seconds, fault, at_once=1):
    room = asyncio.Semaphore(at_once)

    async def serve(number):
        await asyncio.sleep(0.002)
        if room.locked():
            raise CallFailed(fault, "busy", had_company=True)
        async with room:
            await asyncio.sleep(seconds)

    return serve


def processes(cpu_seconds, cores=2):
    running = set()

    async def serve(number):
        running.add(number)
        try:
            left = cpu_seconds
            while left > 0:
                await asyncio.sleep(step := max(0.2, len(running) / 20))
                left -= step * min(1, cores / len(running))
        finally:
            running.remove(number)

    return serve


def either(condition, one, other):
    return lambda number: (one if condition(number) else other)(number)


def on_candidate(number):
    return number % 4 in (0, 3)  # as the sides take turns


async def broken(number):
    await asyncio.sleep(0.05)
    raise CallFailed("unavailable", "503")


def run(server, calls, times_calls=False, seed=0, falls_back=False):
    """Each call's outcome, the seconds that all took, and the retries."""
    state, results = random.getstate(), {}
    random.seed(seed)

    async def main():
        limiter = Limiter(64, times_calls)

        async def one(number):
            async def call(isolation):
                began = now()
                try:
                    await asyncio.wait_for(server(number), TIMEOUT)
                except TimeoutError:
                    raise (GaveUp(Answer("sorry", TIMEOUT)) if falls_back else timed_out(TIMEOUT)) from None
                return Answer("yes", now() - began)

            results[number] = await with_retries(call, limiter)

        await for_each_bounded(range(calls), one, 64, Progress(), spare=64)
        return now()

    with asyncio.Runner(loop_factory=JumpingLoop) as runner:
        seconds = runner.run(main())
    random.setstate(state)
    return [results[number].outcome for number in range(calls)], seconds, sum(r.retries for r in results.values())


def failed(outcomes):
    return [number for number, outcome in enumerate(outcomes) if isinstance(outcome, CallFailed)]


# Each server, and the seconds that it needs for a call at its best pace.
HEALTHY = {
    "heavy processes": (lambda: processes(2), 1),
    "a queue": (lambda: queueing(1), 1),
    "a slow queue": (lambda: queueing(8, spread=0.3), 8.4),
    "a queue near the time-out": (lambda: queueing(25, drops=True), 25),
    "a queue with four servers": (lambda: queueing(10, 4, spread=0.3), 2.6),
    "a queue for each side": (lambda: either(on_candidate, queueing(3), queueing(2.5)), 2),
    "a queue, and nine in ten from a cache": (lambda: either(lambda n: n % 10, roomy(0.001), queueing(5)), 0.5),
    "503 when busy": (lambda: refusing(2, "unavailable"), 2),
    "503 beyond eight": (lambda: refusing(2, "unavailable", 8), 0.3),
    "429 when busy": (lambda: refusing(2, "throttled"), 2),
    "no memory beyond eight": (lambda: refusing(2, "crash", 8), 0.3),
}


@pytest.mark.parametrize("calls", [20, 300])
@pytest.mark.parametrize(("server", "each"), HEALTHY.values(), ids=HEALTHY)
def test_our_own_load_costs_a_healthy_app_no_case(server, each, calls):
    outcomes, seconds, _ = run(server(), calls)
    assert not failed(outcomes)
    assert seconds < 1.3 * each * (calls + 64) + 2 * TIMEOUT


@pytest.mark.parametrize("calls", [20, 300])
@pytest.mark.parametrize("name", [name for name in HEALTHY if "queue" in name])
def test_our_own_load_never_makes_an_app_fall_back(name, calls):
    outcomes, _, _ = run(HEALTHY[name][0](), calls, falls_back=True)
    assert {outcome.value for outcome in outcomes} == {"yes"}


@pytest.mark.parametrize("calls", [6, 10, 16])
@pytest.mark.parametrize("seconds", [4, 7, 10, 14, 18, 25])
def test_nor_does_a_queue_that_is_only_a_little_too_long(seconds, calls):
    outcomes, _, _ = run(queueing(seconds, drops=seconds > TIMEOUT / 2), calls, falls_back=True)
    assert {outcome.value for outcome in outcomes} == {"yes"}


@pytest.mark.parametrize("share", [0.1, 0.5, 1])
def test_a_fallback_that_load_does_not_cause_gets_no_second_chance(share):
    draws = random.Random(0)
    late = []

    def is_late(number):
        late.append(draws.random() < share)
        return late[-1]

    outcomes, _, retries = run(either(is_late, roomy(TIMEOUT + 1), roomy(TIMEOUT - 1)), 400, falls_back=True)
    assert retries < 12
    assert sum(outcome.value == "sorry" for outcome in outcomes) >= sum(late) - retries


@pytest.mark.parametrize("spread", [0, 0.5])
def test_a_model_with_room_gets_all_calls_at_once_from_the_start(spread):
    _, seconds, retries = run(roomy(2, spread), 640)
    assert (retries, seconds < 20.001 + 16 * spread) == (0, True)


@pytest.mark.parametrize(
    ("hangs", "time_outs"),
    [(lambda n: n == 3, 2.1), (lambda n: n % 10 == 3, 4.5), (on_candidate, 9), (lambda n: True, 11)],
    ids=["one case", "a tenth", "one side", "all"],
)
def test_calls_that_really_hang_are_errors_soon(hangs, time_outs):
    outcomes, seconds, _ = run(either(hangs, roomy(10_000), roomy(0.5)), 200)
    assert failed(outcomes) == list(filter(hangs, range(200)))
    assert seconds < time_outs * TIMEOUT


def test_an_app_that_only_hangs_is_not_called_one_at_a_time_for_its_latency():
    assert run(roomy(10_000), 16, times_calls=True)[1] < 8 * TIMEOUT


@pytest.mark.parametrize("seed", range(3))
def test_a_case_that_hangs_in_an_overloaded_app_is_the_only_error(seed):
    outcomes, _, _ = run(either(lambda n: n in (3, 90), roomy(10_000), queueing(2)), 150, seed=seed)
    assert failed(outcomes) == [3, 90]


@pytest.mark.parametrize(
    ("server", "most"),
    [
        (lambda: roomy(20, 0.4), 700),
        (lambda: either(lambda n: random.random() < 0.05, roomy(10_000), roomy(2)), 400),
        (lambda: either(lambda n: random.random() < 0.2, broken, roomy(2)), 60),
        (lambda: broken, 60),
    ],
    ids=["a slow model's long tail", "it hangs now and then", "it fails now and then", "an outage"],
)
def test_faults_that_load_does_not_cause_leave_the_pace_alone(server, most):
    assert run(server(), 1000)[1] < most


TIMED = {
    "processes": lambda: processes(0.99),
    "a queue": lambda: queueing(1),
    "a noisy queue": lambda: queueing(1, spread=0.3),
    "a queue with six servers": lambda: queueing(1, 6),
    "a queue for each side": lambda: either(on_candidate, queueing(1.05), queueing(1)),
}


@pytest.mark.parametrize("server", TIMED.values(), ids=TIMED)
def test_where_latency_is_judged_our_load_adds_none(server):
    outcomes, seconds, retries = run(server(), 200, times_calls=True)
    assert fmean(outcome.seconds for outcome in outcomes) < 1.15
    assert Counter(outcome.seconds > 2 for outcome in outcomes)[True] < 6
    assert (seconds < 260, retries < 60) == (True, True)


def test_where_latency_is_judged_a_model_with_room_soon_gets_all_calls_and_a_slow_side_shows():
    outcomes, seconds, retries = run(either(on_candidate, roomy(3), roomy(1)), 2000, times_calls=True)
    assert (retries, seconds < 1.35 * 2000 * 2 / 64) == (0, True)
    assert [round(outcome.seconds) for outcome in outcomes] == [3 if on_candidate(n) else 1 for n in range(2000)]


def test_a_call_that_waits_for_another_lends_its_place():
    async def main():
        limiter, answered = Limiter(1), asyncio.Event()

        async def waits(isolation):
            take_back = limiter.lend()
            await answered.wait()
            take_back()
            take_back()
            return Answer("shared", 0)

        async def asks(isolation):
            answered.set()
            return Answer("own", 0)

        await asyncio.gather(with_retries(waits, limiter), with_retries(asks, limiter))
        return limiter.active

    with asyncio.Runner(loop_factory=JumpingLoop) as runner:
        assert runner.run(main()) == 0


def test_refusals_that_an_sdk_sits_out_lower_the_limit_too():
    async def main():
        limiter, room = Limiter(64), asyncio.Semaphore(8)

        async def call(isolation):
            while room.locked():
                limiter.throttled(None)
                await asyncio.sleep(1)
            async with room:
                await asyncio.sleep(0.1)
            return Answer("yes", 0.1)

        calls = asyncio.gather(*(with_retries(call, limiter) for _ in range(64)))
        await asyncio.sleep(0.05)
        limit = limiter.limit
        await calls
        return limit

    with asyncio.Runner(loop_factory=JumpingLoop) as runner:
        assert runner.run(main()) <= 8
