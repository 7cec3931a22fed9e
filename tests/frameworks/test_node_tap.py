"""Node's tap, with a scripted runner. What an app sees is compared with what it sees unwatched."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest

from evalveto.call.model import protocol, taps
from evalveto.call.model.protocol import Head
from tests.support import frameworks
from tests.support.providers import Answer
from tests.support.tap_runner import TapRunner

pytestmark = pytest.mark.component

FETCHES = ["fetch", "fetch-request", "fetch-stream", "fetch-changed-after", "undici"]
CLIENTS = [*FETCHES, "http", "http-piped", "https", "axios", "axios-proxy", "http2"]
REAL = "real é".encode()
# What the provider does, and the status, body and breakage that the runner must hear of.
REPORTS = {
    "go": (200, REAL, None),
    "429": (429, REAL, None),
    "gzip": (200, REAL, None),
    "stream": (200, b"data: 1\n\ndata: 2\n\n", None),
    "cut": (200, b"data: 1\n\n", "connection"),
    "drop": (None, b"", "connection"),
    "hang": (None, b"", "timeout"),
    "stall": (200, b"data: 1\n\n", "timeout"),
}
HEADERS = [["x-kind", "reply"], ["content-encoding", "gzip"], ["content-length", "1"]]
ANSWERS = {
    "go": protocol.GO,
    "pass": protocol.PASS,
    "serve": (Head(200, HEADERS), REAL),
    "skip": (Head(200, [], skipped=10), REAL),
    "events": (Head(200, [("content-type", "text/event-stream")]), b"data: 1\n\ndata: 2\n\n"),
    "garbage": protocol.SERVE,
}


def query(told):
    return dict(parse_qsl(urlsplit(told.ask.url).query))


def decide(told):
    if query(told)["say"] == "close":
        raise ConnectionAbortedError
    return ANSWERS[query(told)["say"]]


def watch(folder, command, env=None):
    """Runs a program to its end, and gives what the runner was told of each request."""
    with TapRunner(decide) as runner:
        subprocess.run(command, cwd=folder, env=runner.env(**frameworks.env() | (env or {})), check=True, timeout=60)
    return {query(told)["name"]: told for told in runner.told}


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenarios")
    frameworks.link_node_modules(folder)
    shutil.copy(Path(__file__).parent / "node_tap/scenarios.mjs", folder)
    certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem"
    certify += " -out certificate.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True)
    command = [os.environ.get("EVALVETO_TEST_NODE") or frameworks.node(), "scenarios.mjs"]
    subprocess.run(command, cwd=folder, check=True, timeout=60)
    unwatched = json.loads((folder / "seen.json").read_text())["requests"]
    heard = watch(folder, command)
    return SimpleNamespace(unwatched=unwatched, heard=heard, **json.loads((folder / "seen.json").read_text()))


@pytest.mark.parametrize("row", [*REPORTS, "pass", "close", "garbage"])
@pytest.mark.parametrize("client", CLIENTS)
def test_the_app_and_the_provider_see_what_they_see_unwatched(ran, client, row):
    name = f"{client}.{row}"
    assert ran.requests[name] == ran.unwatched[name]
    assert ran.requests[name]["arrived"]["isWhole"]


@pytest.mark.parametrize("row", REPORTS)
@pytest.mark.parametrize("client", CLIENTS)
def test_the_runner_hears_the_request_and_its_reply(ran, client, row):
    heard = ran.heard[f"{client}.{row}"]
    assert (heard.head and heard.head.status, heard.reply, heard.end.broke) == REPORTS[row]
    assert heard.ask.call == f"{client}.{row}"
    assert json.loads(heard.body) == {"text": "é" * 70_000}
    assert urlsplit(heard.ask.url).scheme == ("https" if client == "https" else "http")
    assert ("x-key", "k") in heard.ask.headers


@pytest.mark.parametrize("client", CLIENTS)
def test_a_served_reply_is_like_a_real_one(ran, client):
    assert ran.requests[f"{client}.serve"] == {"seen": ran.unwatched[f"{client}.serve"]["seen"], "arrived": None}
    _, *pieces = ran.requests[f"{client}.events"]["seen"]
    assert "".join(pieces) == "data: 1\n\ndata: 2\n\n"
    assert len(pieces) == 2 or client not in FETCHES


@pytest.mark.parametrize("name", ["other", "continue"])
def test_other_paths_and_requests_that_wait_for_the_server_go_unwatched(ran, name):
    assert name not in ran.heard
    assert ran.requests[name] == ran.unwatched[name]


@pytest.mark.parametrize("kind", ["signal", "any", "race", "sleep", "interval", "axios", "http", "http2", "dispatcher"])
def test_a_limit_is_reported(ran, kind):
    assert 5 < ran.heard[f"limit.{kind}"].ask.timeout <= 7


@pytest.mark.parametrize("kind", ["", "-http", "-axios", "-after-other-traffic", "-cleared", "-housekeeping"])
def test_no_limit_is_made_up(ran, kind):
    assert ran.heard[f"limit.none{kind}"].ask.timeout is None


def test_skipped_time_comes_off_the_timers(ran):
    assert 5 < ran.heard["in-turn.3"].ask.timeout <= 7
    assert 5 < ran.heard["side-by-side.after"].ask.timeout <= 7
    assert 15 < ran.heard["refreshed.after"].ask.timeout <= 17
    assert ran.timers["runs-out"] == "TimeoutError"
    assert ran.timers["beside-a-real-one"] == REAL.decode()


def test_a_service_names_the_call_or_none(ran):
    named = {name.removeprefix("service."): heard.ask.call for name, heard in ran.heard.items() if "service." in name}
    assert named == {"a": "a", "b": "b", "c": "c", "d": "d", "undefined": None, "late": None, "queued": None}


ASKING = """
const body = JSON.stringify({ model: "m", stream: true, messages: [{ role: "user", content: "Hi" }] });
const url = `${process.env.OPENAI_BASE_URL}/chat/completions?name=one&say=go`;
fetch(url, { method: "POST", body, headers: { authorization: "Bearer k" } }).then(async (response) => {
  let seen = "";
  for await (const piece of response.body) {
    seen = seen.slice(-9) + Buffer.from(piece);
    if (seen.includes("[DONE]") && process.env.LEAVE) process.exit();
  }
});
"""


@pytest.mark.parametrize(
    ("command", "env"),
    [
        ("node app.cjs", {}),
        ("node app.cjs", {"LEAVE": "1", protocol.CALL_VARIABLE: "7"}),
        ("npm run --silent start", {protocol.CALL_VARIABLE: "7"}),
        ("npx --offline --no tsx app.cts", {protocol.CALL_VARIABLE: "7"}),
    ],
    ids=["ends by itself", "exits at once", "npm run", "npx tsx"],
)
def test_a_command_ends_and_its_report_is_whole(tmp_path, model, command, env):
    model.behaviour = lambda call: Answer(("x" * 100_000 + " ") * 20)
    frameworks.link_node_modules(tmp_path)
    for name in ("app.cjs", "app.cts"):
        (tmp_path / name).write_text(ASKING)
    (tmp_path / "package.json").write_text('{"scripts": {"start": "node app.cjs"}}')
    heard = watch(tmp_path, command.split(), model.env | env)["one"]
    assert (heard.ask.call, heard.ask.timeout, heard.end.broke) == (
        env.get(protocol.CALL_VARIABLE, protocol.STARTING),
        None,
        None,
    )
    assert heard.reply.count(b"x") >= 2_000_000
    assert heard.reply.endswith(b"[DONE]\n\n")


def test_the_users_options_stay_and_the_path_may_hold_anything(tmp_path, model, monkeypatch):
    folder = tmp_path / 'my "tools" é'
    shutil.copytree(Path(taps.__file__).parent / "node", folder / "node")
    monkeypatch.setattr(taps, "_FOLDER", folder)
    (tmp_path / "own.cjs").write_text(ASKING)
    assert watch(tmp_path, ["node", "-e", ""], model.env | {"NODE_OPTIONS": "-r ./own.cjs"})["one"].head.status == 200
