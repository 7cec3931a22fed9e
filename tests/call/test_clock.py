"""No call's time runs while the runner is busy with others."""

import asyncio
import sys
import time
from itertools import accumulate

from evalveto.call.clock import FairLoop
from tests.support.tickets import cases

LONG_ANSWERS = r"""
def answer(text):
    return text + "The **order** ships in 30 days.\n| item | key |\n|--|--|\n| bolt | 12 |\n- note: fine\n" * 3000
"""
SERVICE = """
import json, sys, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from app import answer

class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        with open(sys.argv[2], "a") as log:
            print("called", file=log)
        time.sleep(0.1)
        with open(sys.argv[2], "a") as log:
            print("answered", file=log)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(answer(text).encode())

ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
NOTING = """
def check(context):
    with open({!r}, "a") as log:
        print("graded", file=log)
    return True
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


def test_where_latency_is_judged_a_long_answer_is_graded_while_no_call_is_under_way(project):
    log = project.scratch / "log"
    http = {"start": [sys.executable, "service.py", "{port}", str(log)], "url": "http://127.0.0.1:{port}/"}
    checks = {"noting": {"python": "noting.py:check"}, "latency": {"maximum_ms": 60_000}}
    project.suite(cases(6, checks=list(checks), expected=None), app={"http": http}, checks=checks)
    project.write("app.py", LONG_ANSWERS)
    project.write("service.py", SERVICE)
    project.write("evals/noting.py", NOTING.format(str(log)))
    assert (result := project.run()).code == 0, result.text
    events = log.read_text().split()
    under_way = accumulate((event == "called") - (event == "answered") for event in events)
    assert [calls for event, calls in zip(events, under_way, strict=True) if event == "graded"] == [0] * 6
