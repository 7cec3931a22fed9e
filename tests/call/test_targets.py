"""Commands and web services."""

import contextlib
import sys

import pytest

from tests.support.github_http import Network, Reply
from tests.support.processes import wait_for, working_in
from tests.support.tickets import cases

COMMAND = """
import json, os, sys, time
request = json.load(sys.stdin)
assert sorted(request) == ["input", "params"]
text = request["input"]
print("noise", file=sys.stderr)
if text in {broken}:
    if text == "c1":
        sys.exit("no route")
    if text == "c2":
        time.sleep(600)
    while text == "c3":
        print("x" * 100_000)
    sys.exit(0)
print(json.dumps({{"answer": {{"label": "yes"}}, "usage": {{"prompt_tokens": 7, "completion_tokens": 2}}}}))
"""


@pytest.mark.slow
def test_a_command_runs_from_each_checkout(project):
    app = {"command": [sys.executable, "cli.py"], "reply": {"output": "answer", "usage": "usage"}}
    project.suite(cases(5), app=app, generation={"timeout_seconds": 1.5})
    project.write("cli.py", COMMAND.format(broken=[]))
    project.commit()
    project.write("cli.py", COMMAND.format(broken=["c1", "c2", "c3", "c4"]))
    result = project.run("--baseline", "HEAD")
    assert (result.code, result.report["regressed"]) == (1, ["c1", "c2", "c3", "c4"])
    for case_id, cause in {
        "c1": "code 1: [text withheld]",
        "c2": "timed out",
        "c3": "larger",
        "c4": "printed nothing",
    }.items():
        assert cause in result.attempt(case_id)["error"]
    hung = result.case("c2")["candidate"]
    assert [run["retries"] for run in hung["attempts"] + hung["confirmations"]] == [1, 0, 0, 0, 0]
    assert result.report["baseline"]["metrics"]["total_tokens"] == 45
    wait_for(lambda: not working_in(project.path))


SERVICE = """
import json, os, sys, time
from http.server import BaseHTTPRequestHandler, HTTPServer
ready_at = time.time() + 0.1
class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if time.time() > ready_at else 503)
        self.end_headers()
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        assert time.time() > ready_at and self.headers["X-Auth"] == "Key hunter2-hunter2"
        text = body["q"]
        assert body == {{"q": text, "said": "Ticket: " + text, "t": 0}}
        if text in {broken}:
            os._exit(1) if text == "c1" else time.sleep(600)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{{"label": "yes"}}')
HTTPServer.request_queue_size = 64
HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


@pytest.mark.slow
def test_a_service_is_started_in_each_checkout_and_again_after_it_dies_or_hangs(project):
    http = {
        "start": [sys.executable, "server.py", "{port}"],
        "url": "http://127.0.0.1:{port}/route",
        "ready": "/health",
        "headers": {"X-Auth": "Key ${SERVICE_AUTH}"},
        "body": {"q": "{input}", "said": "Ticket: {input}", "t": "{params.temperature}"},
    }
    suite = cases(6)
    suite[0]["input"] = 'quotes " and {params} and ${SERVICE_AUTH}\n'
    project.suite(
        suite, app={"http": http}, generation={"timeout_seconds": 0.7, "temperature": 0, "confirm_attempts": 0}
    )
    project.write("server.py", SERVICE.format(broken=[]))
    project.commit()
    project.write("server.py", SERVICE.format(broken=["c1", "c3"]))
    result = project.run("--baseline", "HEAD", env={"SERVICE_AUTH": "hunter2-hunter2"})
    assert (result.code, result.report["regressed"]) == (1, ["c1", "c3"]), result.text
    wait_for(lambda: not working_in(project.path))
    assert project.run("--baseline", "HEAD").rules == ["environment"]


@pytest.fixture
def deployments():
    def serve(request, path):
        return Reply(body={"label": "no" if (path, request.json["input"]) == ("/new", "c1") else "yes"})

    with contextlib.closing(Network()) as network:
        yield network.listen({"POST (.*)": serve})


def test_each_side_may_have_a_url_but_not_the_same_one(project, deployments):
    project.suite(cases(2), app={"http": {"url": {"candidate": "${NEW_URL}", "baseline": f"{deployments}/old"}}})
    project.commit()
    assert project.run("--baseline", "HEAD", env={"NEW_URL": f"{deployments}/new"}).report["regressed"] == ["c1"]
    through_a_variable = project.run("--baseline", "HEAD", env={"NEW_URL": f"{deployments}/old"})
    project.suite(cases(2), app={"http": {"url": deployments}})
    for result in (through_a_variable, project.run("--baseline", "HEAD")):
        assert result.code == 2
        assert "compared with itself" in result.stderr


HALF_AN_EMOJI = r"""
import json
text = "ok \ud83d"
trace = [{"name": "search", "arguments": json.dumps({"for": text})}]
print(json.dumps({"answer": json.dumps([text]), "plain": text, "trace": trace, "used": [{"id": "a", "text": text}]}))
"""
READS_IT = r"""
def mended(context):
    texts = [context.trace[0]["arguments"]["for"], context.chunks[0]["text"], *(context.data or [context.output])]
    return texts == ["ok \ufffd"] * 3
"""


@pytest.mark.parametrize("output", ["answer", "plain"])
def test_half_a_character_in_a_reply_is_replaced_wherever_it_stands(project, output):
    app = {"command": [sys.executable, "app.py"], "reply": {"output": output, "trace": "trace", "chunks": "used"}}
    conversation = {"turns": [{"input": "one"}, {"input": "two"}], "checks": ["mended"]}
    project.suite([conversation], app=app, checks={"mended": {"python": "checks.py:mended"}})
    project.write("app.py", HALF_AN_EMOJI)
    project.write("evals/checks.py", READS_IT)
    result = project.run()
    assert result.code == 0, result.text
