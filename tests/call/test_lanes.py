"""How many items are worked on at once, on a clock that jumps."""

import asyncio

import pytest

from evalveto.call.lanes import for_each_bounded
from evalveto.core.progress import Progress
from tests.support.clock import JumpingLoop


def under_way_at_each(durations):
    """When each item began, with four lanes and four spare ones. And the seconds that all took."""
    counts, under_way = [], 0

    async def work(seconds):
        nonlocal under_way
        counts.append(under_way := under_way + 1)
        await asyncio.sleep(seconds)
        under_way -= 1

    with asyncio.Runner(loop_factory=JumpingLoop) as runner:
        began = runner.get_loop().time()
        runner.run(for_each_bounded(durations, work, 4, Progress(), spare=4))
        return counts, runner.get_loop().time() - began


def test_spare_lanes_rest_while_items_are_quick_and_return_for_slow_ones():
    counts, _ = under_way_at_each([0.001] * 1000 + [1] * 40)
    assert (len(counts), max(counts[500:1000]), max(counts[1000:])) == (1040, 4, 8)


@pytest.mark.parametrize("items", [0, 1, 8, 1000])
def test_resting_lanes_do_not_delay_the_end(items):
    counts, seconds = under_way_at_each([0.001] * items)
    assert len(counts) == items
    assert seconds <= 0.001 * (items / 4 + 1)
