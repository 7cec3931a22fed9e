"""Telling the provider's trouble from the app's."""

from tests.support.tickets import cases

REFUSALS = """
import asyncio, httpx
def refuse(status, body):
    request = httpx.Request("POST", "http://model")
    httpx.Response(status, json=body, headers={"Retry-After": "0"}, request=request).raise_for_status()
tried = set()
async def ask(text):
    if text == "c0" and text not in tried:
        tried.add(text)
        refuse(429, {})
    if text == "c1":
        refuse(429, {"error": {"code": "insufficient_quota"}})
    if text == "c2":
        refuse(400, {"error": {"message": "Your credit balance is too low to access the Anthropic API."}})
    if text == "c3":
        refuse(400, {"error": {"message": "Dear Zorblat"}})
async def answer(text):
    async with asyncio.TaskGroup() as group:
        group.create_task(ask(text))
    return {"label": "yes"}
"""


def test_refusals_are_read_from_a_task_group_and_from_the_replys_body(project):
    project.suite(cases(4))
    project.write("app.py", REFUSALS)
    result = project.run()
    attempts = [result.attempt(f"c{at}") for at in range(4)]
    assert [(attempt.get("fault"), attempt["retries"]) for attempt in attempts] == [
        (None, 1),
        ("refused", 0),
        ("refused", 0),
        ("exception", 0),
    ]
    assert "Zorblat" not in str(result.report)


def test_a_quota_that_runs_out_between_the_sides_blames_no_one(project):
    app = f"""
        import os, pathlib, time
        spent = pathlib.Path({str(project.scratch / "spent")!r})
        def answer(text):
            while os.environ["SIDE"] == "candidate" and not spent.exists():
                time.sleep(0.01)
            if spent.exists():
                raise RuntimeError("Error code: 429 - insufficient_quota")
            spent.touch()
            return {{"label": "yes"}}
    """
    project.suite(cases(1, critical=True), app={"python": "app:answer", "env": {"SIDE": "{side}"}})
    project.write("app.py", app)
    project.commit()
    result = project.run("--baseline", "HEAD")
    assert (result.code, result.report["regressed"], result.report["critical_vetoes"]) == (3, [], [])


SCATTERED = """
import time
class Forbidden(Exception):
    status = 403
def answer(text):
    if int(text[1:]) % 3 == 1:
        {fault}
    time.sleep({seconds})
    return {{"label": "yes"}}
"""


def test_faults_that_only_end_together_are_no_outage(project):
    project.suite(cases(18), thresholds={"execution_rate": {"minimum": 0.6}})
    project.write("app.py", SCATTERED.format(fault="time.sleep(0.2); raise TimeoutError", seconds=0))
    project.commit()
    result = project.run("--baseline", "HEAD")
    assert (result.code, result.report["candidate"]["metrics"]["errors"]) == (0, 6)


def test_quick_refusals_do_not_cost_the_slower_cases_their_answers(project):
    project.suite(cases(60))
    project.write("app.py", SCATTERED.format(fault="raise Forbidden", seconds=0.3))
    result = project.run("--concurrency", "64")
    assert (result.report["candidate"]["metrics"]["passed"], result.report["partial"]) == (40, False)
