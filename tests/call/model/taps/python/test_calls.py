"""The Python tap in an app's processes: how it starts, which call it names, and the deadlines that it sees."""

import json
import os
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from evalveto.call.model.protocol import CALL_VARIABLE, SOCKET_VARIABLE, Head
from tests.support.github_http import Loopback, Reply
from tests.support.tap_runner import TapRunner

SERVICE = Path(__file__).parent / "apps" / "service.py"
PYTHON = os.environ.get("EVALVETO_TEST_APP_PYTHON", sys.executable)  # to try the tap on another version


def serve(told):
    if told.body.startswith(b"streamed"):
        return Head(200, [("content-type", "text/event-stream")], 20, 20), b"data: 1\n\ndata: 2\n\n"
    return Head(200, [], 0.4 if told.body.startswith(b"slow") else 60 * told.body.startswith(b"minute")), b"served"


@pytest.fixture
def runner():
    with TapRunner(serve) as server:
        yield server


@pytest.fixture(scope="module")
def service():
    with TapRunner(serve) as runner:
        returned = json.loads(runner.run(PYTHON, "-W", "ignore::DeprecationWarning", SERVICE))
    asks = defaultdict(list)
    for told in runner.told:
        asks[told.body.decode()].append(told.ask)
    return asks, returned


@pytest.mark.parametrize(
    "name", ["start", "thread", "task", "pool", "thread_pool", "forked_pool", "spawned", "child", "consumer"]
)
def test_a_request_is_traced_to_its_call(service, name):
    assert {ask.call for ask in service[0][name]} == {name}


@pytest.mark.parametrize("name", ["pool_thread", "lasting_child", "others_consumer", "no_header"])
def test_what_may_serve_any_call_names_none(service, name):
    assert {ask.call for ask in service[0][name]} == {None}


@pytest.mark.parametrize("name", ["limit_wait_for", "limit_timer", "limit_alarm"])
def test_a_running_timer_is_a_time_out(service, name):
    assert [ask.timeout for ask in service[0][name]] == [pytest.approx(4, abs=1)]


def test_sleeps_heartbeats_and_ended_timers_are_none(service):
    assert [ask.timeout for ask in service[0]["no_limit"]] == [None]


@pytest.mark.parametrize("name", ["slow_steps", "slow_async_steps", "slow_before_the_wait", "slow_child"])
def test_served_replies_hide_no_missed_deadline(service, name):
    assert service[1][name] is True


@pytest.mark.parametrize("name", ["slow_side_by_side", "minute_of_an_hour", "streamed_in_time"])
def test_a_deadline_that_the_app_would_meet_is_met(service, name):
    assert service[1][name] is False


def test_a_command_is_one_call_also_through_a_shell(runner):
    runner.run("sh", "-c", '"$0" "$1" one && "$0" "$1" two', PYTHON, SERVICE, **{CALL_VARIABLE: "7"})
    assert [(told.body, told.ask.call) for told in runner.told] == [(b"one", "7"), (b"two", "7")]


def test_the_app_keeps_its_own_sitecustomize_and_import_path(runner, tmp_path):
    show = """if True:
        import sys, threading
        print(sys.path, getattr(sys.modules.get("sitecustomize"), "OWN", None), type(threading.__loader__))
        print({"json", "socket", "typing", "asyncio"}.intersection(sys.modules))
    """
    for own in (None, "OWN = 1"):
        if own:
            (tmp_path / "sitecustomize.py").write_text(own)
        watched = runner.run(PYTHON, "-c", show, PYTHONPATH=str(tmp_path))
        assert watched == runner.run("env", f"PYTHONPATH={tmp_path}", PYTHON, "-c", show)
    assert "] 1 <class" in watched


def test_without_a_runner_or_with_an_unknown_library_nothing_changes(runner, tmp_path):
    (tmp_path / "httpx.py").write_text("VERSION = 99")
    app = "import httpx, sys, urllib.request as u; print(httpx.VERSION, u.urlopen(sys.argv[1], b'{}').read())"
    variables = {SOCKET_VARIABLE: str(tmp_path / "gone"), "PYTHONPATH": str(tmp_path)}
    with Loopback(lambda request: Reply(200, b"real")) as provider:
        assert runner.run(PYTHON, "-c", app, f"{provider.origin}/v1/messages", **variables) == "99 b'real'\n"
        provider.shutdown()
