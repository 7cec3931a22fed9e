"""A fault costs only its own case."""

import json
import signal
import subprocess

import pytest

from tests.support.processes import wait_for, working_in
from tests.support.project import EVALVETO
from tests.support.tickets import cases

UNRULY = """
import asyncio, ctypes, os, subprocess, sys, time
{async_}def answer(text):
    {nap}(0.05)
    if text == "c1":
        subprocess.Popen(["sleep", "600"], start_new_session=True)
        {hang}
    if text == "c3":
        os._exit(0)
    if text == "c5":
        ctypes.string_at(0)
    if text == "c7":
        return "x" * 9_000_000
    if text == "c9":
        sys.exit(0)
    if text == "c11":
        return {{"label": float("nan")}}
    if text == "c13":
        return None
    if text == "c15":
        deep = []
        for _ in range(500):
            deep = [deep]
        return deep
    if text == "c0":
        print('0\\t{{"value": 1}}\\n' * 300_000)
        os.write(2, b"\\xff" * 1_000_000)
    return {{"label": "yes"}}
"""
FAULTS = {
    "c1": "timed out",
    "c3": "exited with code 0",
    "c5": "SIGSEGV",
    "c7": "larger than the limit",
    "c9": "SystemExit",
    "c11": "nan at `label`",
    "c13": "returned nothing",
    "c15": "nested more than",
}


def errors(result):
    return {
        case["id"]: error for case in result.report["cases"] if (error := case["candidate"]["attempts"][0]["error"])
    }


@pytest.mark.parametrize(
    "style",
    [
        {"async_": "", "nap": "time.sleep", "hang": "time.sleep(600)"},
        {"async_": "async ", "nap": "await asyncio.sleep", "hang": "time.sleep(600)"},
    ],
    ids=["sync", "async"],
)
@pytest.mark.slow
def test_each_fault_is_one_error_and_no_process_is_left(project, style):
    project.suite(
        cases(20), generation={"timeout_seconds": 1.5, "confirm_attempts": 0}, report={"include_raw_outputs": True}
    )
    project.write("app.py", UNRULY.format(**style))
    result = project.run()
    found = errors(result)
    assert found.keys() == FAULTS.keys()
    assert all(cause in found[case_id] for case_id, cause in FAULTS.items()), found
    assert max(map(len, found.values())) <= 700
    assert (result.code, result.report["candidate"]["metrics"]["overall_pass_rate"]) == (1, 0.6)
    wait_for(lambda: not working_in(project.path))


FLAKY = """
import collections, urllib.error, httpx
tries = collections.Counter()
def status(code, **headers):
    response = httpx.Response(code, headers=headers, request=httpx.Request("GET", "http://model"))
    response.raise_for_status()
def answer(text):
    tries[text] += 1
    if tries[text] <= 2:
        if text == "c0":
            status(429, **{"Retry-After": "0"})
        if text == "c1":
            raise urllib.error.HTTPError("http://model", 503, "busy", {"retry-after-ms": "1"}, None)
        if text == "c2":
            try:
                raise ConnectionResetError()
            except OSError as error:
                raise RuntimeError("the model call failed") from error
        if text == "c3":
            status(400)
        if text == "c4":
            raise KeyError(429)
        if text == "c5":
            raise RuntimeError("Error code: 429 - {'code': 'insufficient_quota'}")
    return {"label": "yes"}
"""


def test_only_technical_faults_are_tried_again_and_each_retry_is_counted(project):
    project.suite(cases(7))
    project.write("app.py", FLAKY)
    result = project.run()
    assert [result.attempt(f"c{at}")["retries"] for at in range(7)] == [2, 2, 2, 0, 0, 0, 0]
    assert (errors(result).keys(), result.report["run"]["retries"]) == ({"c3", "c4", "c5"}, 6)


DOWN = """
import os, urllib.error
def answer(text):
    if {condition}:
        raise urllib.error.HTTPError("http://model", {status}, "down", {{"Retry-After": "0"}}, None)
    return {{"label": "yes"}}
"""


@pytest.mark.parametrize("status", [503, 429, 401])
def test_an_outage_stops_the_run_early_and_blames_no_one(project, status):
    project.suite(cases(2000, critical=True))
    project.write("app.py", DOWN.format(condition="int(text[1:]) > 20", status=status))
    project.commit()
    result = project.run("--baseline", "HEAD")
    assert (result.code, result.rules, result.report["regressed"], result.report["critical_vetoes"]) == (
        3,
        ["provider"],
        [],
        [],
    )
    assert result.report["run"]["calls"] < 2000


def test_a_provider_fault_that_lasts_is_never_a_regression_or_a_veto(project):
    project.suite(cases(8, critical=True))
    project.write("app.py", DOWN.format(condition="text == 'c1'", status=503))
    project.commit()
    result = project.run("--baseline", "HEAD")
    assert (result.code, result.rules, result.report["critical_vetoes"]) == (3, ["provider"], [])
    project.write("app.py", DOWN.format(condition="True", status=503))
    result = project.run("--baseline", "HEAD")
    assert (result.code, result.rules, result.report["regressed"]) == (3, ["provider"], [])


def test_a_candidate_that_only_ever_crashes_is_blocked_without_trying_every_case(project):
    project.suite(cases(1000))
    project.write("app.py", "def answer(text):\n    return {'label': 'yes'}\n")
    project.commit()
    project.write("app.py", "import os\ndef answer(text):\n    os._exit(1)\n")
    result = project.run("--baseline", "HEAD")
    assert (result.code, len(result.report["regressed"])) == (1, 1000)
    assert "not called" in result.attempt("c999")["error"]


def test_the_limit_settles_where_the_provider_throttles_and_no_case_is_lost(project):
    app = """
        import threading, time, urllib.error
        room = threading.Semaphore(4)
        def answer(text):
            if not room.acquire(blocking=False):
                raise urllib.error.HTTPError("http://model", 429, "slow down", {}, None)
            time.sleep(0.02)
            room.release()
            return {"label": "yes"}
    """
    project.suite(cases(200))
    project.write("app.py", app)
    result = project.run()
    assert result.code == 0
    assert 0 < result.report["run"]["retries"] < 130


def test_one_call_at_a_time_runs_on_the_main_thread(project):
    project.suite(cases(20))
    app = """
        import sqlite3
        db = sqlite3.connect(":memory:")
        def answer(text):
            return {"label": db.execute("select 'yes'").fetchone()[0]}
    """
    project.write("app.py", app)
    assert project.run("--concurrency", "1").code == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_a_partial_report_that_is_not_a_pass(project, number):
    stuck = project.scratch / "stuck"
    project.suite(cases(6))
    app = f"""
        import pathlib, time
        def answer(text):
            if text == "c4":
                time.sleep(0.3)
                pathlib.Path({str(stuck)!r}).touch()
                time.sleep(600)
            return {{"label": "yes"}}
    """
    project.write("app.py", app)
    command = [*EVALVETO, "run", "--concurrency", "1"]
    with subprocess.Popen(
        command,
        cwd=project.path,
        env=project.env,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # the tests may run under nohup
    ) as process:
        wait_for(stuck.exists)
        process.send_signal(number)
        _, stderr = process.communicate(timeout=30)
    report = json.loads((project.path / "reports/latest.json").read_bytes())
    assert (process.returncode, report["verdict"], report["partial"], len(report["cases"])) == (
        3,
        "incomplete",
        True,
        4,
    )
    assert b"Traceback" not in stderr
    wait_for(lambda: not working_in(project.path))
