"""Whose doing it is when calls fail only beside others."""

import threading
import time

import pytest

from tests.support.asking import Asking
from tests.support.tickets import cases

pytestmark = pytest.mark.slow

APP = """
import asyncio, time
POOL = []
async def answer(text):
    POOL[:] = POOL or [asyncio.Semaphore(2)]
    {body}
    return {{"label": "yes"}}
"""
DEADLOCK = "async with POOL[0]:\n        await asyncio.sleep(0.05)\n        async with POOL[0]: pass"


@pytest.mark.parametrize(
    ("before", "after", "rules"),
    [("pass", DEADLOCK, ["load"]), ("pass", "time.sleep(0.3)", ["load"]), (DEADLOCK, f"{DEADLOCK}  # as it was", [])],
    ids=["a deadlock", "a blocked event loop", "an old deadlock"],
)
def test_load_that_only_the_candidate_cant_bear_blocks(project, before, after, rules):
    project.suite(cases(5), generation={"timeout_seconds": 0.8})
    project.write("app.py", APP.format(body=before))
    project.commit()
    project.write("app.py", APP.format(body=after))
    result = project.run("--baseline", "HEAD")
    assert (result.code, result.rules, result.report["regressed"]) == (len(rules), rules, []), result.text


def test_a_fallback_behind_a_models_queue_is_our_load_and_the_report_says_so(project, model):
    asking, busy = Asking(project, model), threading.Lock()

    def one_at_a_time(call):
        with busy:
            time.sleep(0.2)
        return 1.0

    body = "try:\n    return json.loads(chat(text, 'PROMPT', timeout=1.1))\nexcept OSError:\n    return {}"
    asking.start(body, size=10, critical=[one["id"] for one in cases(10)])
    asking.run()  # the baseline's first replies are then served, so it seems to bear the load
    model.behaviour = one_at_a_time
    result = asking.run(body=body.replace("PROMPT", "Be brief."))
    assert result.code == 0, result.text
    assert "The pace of calls was lowered from 64 at once to 1, because" in result.stdout
