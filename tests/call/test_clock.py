"""No call's time runs while the runner is busy with others."""

import asyncio
import time

from evalveto.call.clock import FairLoop
from tests.support.tickets import cases

LONG_ANSWERS = r"""
def answer(text):
    return text + "The **order** ships in 30 days.\n| item | key |\n|--|--|\n| bolt | 12 |\n- note: fine\n" * 3000
"""


def test_a_time_limit_counts_waiting_but_not_the_runners_own_work():
    async def main():
        limit = asyncio.create_task(asyncio.sleep(1))
        await asyncio.sleep(0)
        time.sleep(1.1)
        for _ in range(3):
            await asyncio.sleep(0)
        has_passed = limit.done()
        await limit
        return has_passed

    with asyncio.Runner(loop_factory=FairLoop) as runner:
        assert runner.run(main()) is False


def test_answers_that_wait_to_be_graded_do_not_time_out(project):
    project.suite(cases(24, checks=["no_sensitive_data"], expected=None), generation={"timeout_seconds": 1})
    project.write("app.py", LONG_ANSWERS)
    result = project.run()
    assert (result.code, result.report["run"].get("retries", 0)) == (0, 0), result.text
