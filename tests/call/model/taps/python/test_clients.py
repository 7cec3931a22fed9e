"""The Python tap in each HTTP library: the app and the provider notice nothing, and the runner is told all."""

import gzip
import json
import subprocess
import sys
import threading
import time
import zlib
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import pytest

from evalveto.call.model.protocol import GO, PASS, End, Head
from tests.support.github_http import Loopback, Reply
from tests.support.tap_runner import TapRunner

APP = Path(__file__).parent / "apps" / "libraries.py"
LIBRARIES = [
    "httpx",
    "httpx2",
    "async httpx",
    "async httpx2",
    "aiohttp",
    "requests",
    "urllib3",
    "urllib",
    "http.client",
]
EVENTS = [b"data: one\n\n", "data: två\r\n\r\n".encode(), b"data: [DONE]\n\n"]
TEXT, STREAM = {"Content-Type": "text/plain"}, {"Content-Type": "text/event-stream"}
WHOLE = {"whole": b"a reply", "empty": b"", "large": bytes(range(256)) * 4096, "stream": b"".join(EVENTS)}
WHOLE |= {"gzip": b"one two", "deflate": b"one two"}
BROKEN = {"hang up": "connection", "cut": "connection", "slow": "timeout", "slow stream": "timeout"}
SERVED = ["served whole", "served empty", "served large", "served stream"]
SCENARIOS = [*WHOLE, *BROKEN, *SERVED, "other path", "passed"]


def stopping(scenario):
    yield EVENTS[0]
    time.sleep(0.6 * (scenario == "slow stream"))
    raise ConnectionAbortedError


def provider(request):
    match scenario := request.body.decode().partition(": ")[2].removeprefix("served "):
        case "stream":
            return Reply(200, iter(EVENTS), STREAM)
        case "gzip":
            packed = gzip.compress(b"one two", mtime=0)
            return Reply(200, iter([packed[:12], packed[12:]]), TEXT | {"Content-Encoding": "gzip"})
        case "deflate":
            return Reply(200, zlib.compress(b"one two"), TEXT | {"Content-Encoding": "deflate"})
        case "hang up" | "slow":
            return time.sleep(0.6 * (scenario == "slow"))
        case "cut" | "slow stream":
            return Reply(200, stopping(scenario), STREAM)
    return Reply(200, WHOLE.get(scenario, b"other"), TEXT)


def decide(told):
    scenario = told.body.decode().partition(": ")[2]
    if scenario in SERVED:
        headers = [("content-type", (STREAM if "stream" in scenario else TEXT)["Content-Type"])]
        return Head(200, headers, 0.02, 0.01), WHOLE[scenario.removeprefix("served ")]
    return PASS if scenario == "passed" else GO


@pytest.fixture(scope="module")
def seen():
    arrived = defaultdict(list)

    def answer(request):
        arrived[request.body.decode()].append((request.target, request.headers.items()))
        return provider(request)

    with Loopback(answer, keep_alive=True) as server, TapRunner(decide) as runner:
        command = [sys.executable, "-W", "always::ResourceWarning", APP, server.origin, *SCENARIOS]
        plain, plain_arrived = json.loads(subprocess.check_output(command)), dict(arrived)
        arrived.clear()
        watched = json.loads(runner.run(*command, EVALVETO_CHILD="1"))  # which holds served replies back
        server.shutdown()
    told = defaultdict(list)
    for one in runner.told:
        told[one.body.decode()].append(one)
    return SimpleNamespace(**locals())


@pytest.mark.parametrize("library", LIBRARIES)
class TestALibrary:
    def test_the_app_gets_what_it_would_get_unwatched(self, seen, library):
        names = [f"{library}: {scenario}" for scenario in SCENARIOS]
        assert {name: seen.watched[name] for name in names} == {name: seen.plain[name] for name in names}
        assert seen.plain[f"{library}: served stream"][1][:3] == [200, "OK", "text/event-stream"]

    def test_the_provider_gets_the_very_requests_but_those_that_are_served(self, seen, library):
        for scenario in SCENARIOS:
            name = f"{library}: {scenario}"
            assert seen.arrived[name] == ([] if scenario in SERVED else seen.plain_arrived[name]), scenario

    def test_the_runner_is_told_of_each_request_once_and_of_its_decoded_reply(self, seen, library):
        for scenario, body in WHOLE.items():
            told = seen.told[f"{library}: {scenario}"]
            assert [(one.head.status, one.reply, one.end) for one in told] == [(200, body, End())] * 2, scenario
            assert "content-encoding" not in dict(told[0].head.headers)
        ask = told[0].ask
        assert (ask.url, ask.call) == (f"{seen.server.origin}/v1/messages?beta=true", "start")
        assert (dict(ask.headers)["authorization"], ask.timeout) == ("Bearer key", pytest.approx(30, abs=1))
        assert not seen.told[f"{library}: other path"]

    def test_the_runner_is_told_who_broke_a_reply_off(self, seen, library):
        assert {scenario: seen.told[f"{library}: {scenario}"][0].end.broke for scenario in BROKEN} == BROKEN


def test_connections_to_the_runner_are_kept(seen):
    assert seen.runner.connections <= 9 < len(seen.runner.told)


def test_waiting_can_be_cancelled_streams_arrive_as_they_come_and_mocks_are_left_alone():
    read = threading.Semaphore(0)

    def pieces():
        for piece in (b"one", b"two"):
            yield piece
            assert read.acquire(timeout=30)

    def answer(request):
        return Reply(200, pieces()) if request.method == "POST" else read.release() or Reply()

    with (
        Loopback(answer, keep_alive=True) as server,
        TapRunner(lambda told: GO * (told.body == b"stream") or None) as runner,
    ):
        printed = runner.run(sys.executable, APP.with_name("waiting.py"), server.origin)
        server.shutdown()
    assert printed.splitlines() == ["gave up"] * 2 + ["one", "two"] * 3 + ["mock"]
    assert [(told.reply, told.end) for told in runner.told if told.body != b"unanswered"] == [(b"onetwo", End())] * 3
