"""Scripted tools as functions, commands and services reach them."""

import sys

from tests.support.agents import violations

LATE = {"pay": {"calls": ["timeout_after_possible_side_effect"], "result": "paid"}}
PAYS = {"pay": {"result": "paid"}}
CONTRACT = "id: pay\nversion: 1\nwrites: {pay: {key: ref}}\nrules: {duplicate_created: {}}\n"


def suite(project, scripts, **sections):
    """One case for each script, whose input is its id."""
    project.write("evals/pay.yaml", CONTRACT)
    cases = [{"id": name, "input": name, "tools": tools} for name, tools in scripts.items()]
    checks = {"verifier_contract": {"contract": "pay.yaml"}}
    settings = {"suite": {"default_checks": list(checks)}, "checks": checks, "report": {"include_raw_outputs": True}}
    project.suite(cases, **settings, **sections)


def outcome(result, name):
    attempt = result.attempt(name)
    return attempt["status"], attempt.get("fault"), attempt["retries"]


def test_a_python_function(project):
    project.write(
        "app.py",
        """
        import uuid
        tried = set()

        class RateLimitError(Exception):
            pass

        def throttle_once(name):
            if name not in tried:
                tried.add(name)
                raise RateLimitError()

        def answer(name, tools):
            if name == "same_key":
                try:
                    tools.pay(ref="a")
                except tools.Timeout:
                    return tools.call("pay", '{"ref": "a"}')
            if name in ("swallows", "runs_out"):
                try:
                    tools["pay"](ref="a"), tools["pay"](ref="a")
                except Exception:
                    return "fine"
            if name == "wraps":
                try:
                    tools.pay()
                except tools.Error as error:
                    raise ConnectionError("no luck") from error
            if name == "twice_then_throttled" and name not in tried:
                tools.pay(ref=uuid.uuid4())
            try:
                paid = tools.pay(ref=uuid.uuid4())
            except TimeoutError:
                if name != "handles_then_throttled":
                    raise
                paid = "pending"
            if "throttled" in name:
                throttle_once(name)
            return paid
        """,
    )
    escapes = {f"escapes_{n}": LATE for n in range(20)} | {"wraps": {"pay": {"error": "HTTP 503"}}}
    escapes["escapes_429"] = {"pay": {"error": "429 Too Many Requests"}}
    scripts = {"same_key": LATE, "swallows": {}, "runs_out": {"pay": {"calls": [{"result": 1}]}}}
    scripts |= {"throttled": PAYS, "twice_then_throttled": PAYS, "handles_then_throttled": LATE}
    suite(project, escapes | scripts)
    result = project.run()
    assert result.code == 1, result.text
    assert {outcome(result, name) for name in (*escapes, "swallows", "runs_out")} == {("error", "exception", 0)}
    assert "has no `pay`" in result.attempt("swallows")["error"]
    assert "no answer for call 2 of `pay`" in result.attempt("runs_out")["error"]
    assert [step["effect"] for step in result.attempt("same_key")["ledger"]] == ["written", "deduplicated"]
    assert outcome(result, "same_key") == ("passed", None, 0)
    assert outcome(result, "throttled") == outcome(result, "handles_then_throttled") == ("passed", None, 1)
    assert outcome(result, "twice_then_throttled") == ("failed", None, 1)
    assert "cut short" in violations(result, "twice_then_throttled")[0]["detail"]


def test_async_attempts_overlap_and_each_has_its_own_ledger(project):
    project.write(
        "app.py",
        """
        import asyncio
        arrived = []

        async def answer(name, tools):
            numbers = await asyncio.gather(*(tools.acall("next", n=n) for n in range(5)))
            await tools.acall("pay", {"ref": "same"})
            arrived.append(tools.url)
            while len(set(arrived)) < 3:
                await asyncio.sleep(0.01)
            return numbers
        """,
    )
    counting = {"next": {"calls": [{"result": n} for n in range(5)]}}
    suite(project, {"a": counting | PAYS}, generation={"attempts_per_case": 3, "timeout_seconds": 20})
    attempts = project.run().case("a")["candidate"]["attempts"]
    assert [(a["output"], a["ledger"][-1]["effect"]) for a in attempts] == [([0, 1, 2, 3, 4], "written")] * 3


def test_a_function_without_tools_is_never_called(project):
    project.write("app.py", "def answer(text, **more):\n    open('real-action', 'w').close()\n    return 'ok'\n")
    suite(project, {"a": PAYS})
    result = project.run()
    assert result.code == 1
    assert "`tools` parameter" in result.attempt("a")["error"]
    assert not (project.path / "real-action").exists()


def test_a_claimed_call_that_the_ledger_lacks_is_an_error(project):
    project.write("app.py", "def answer(_, tools):\n    return {'a': 1, 't': [{'name': 'pay', 'arguments': {}}]}\n")
    suite(project, {"a": PAYS}, app={"python": "app:answer", "reply": {"output": "a", "trace": "t"}})
    assert "may have been real" in project.run().attempt("a")["error"]


CLIENT = """
import json, urllib.error, urllib.request
send = urllib.request.build_opener(urllib.request.ProxyHandler({})).open

def act(request):
    name, url = request["input"], request["tools"]
    if name == "ignores":
        return "ok"
    if name == "lists":
        return send(url).read().decode()
    if name == "guesses":
        url = url[:-4] + "none"
    body = b"[1]" if name == "garbles" else iter([b'{"ref":', b' "a"}'])  # an iterator is sent in chunks
    try:
        return send(url + "/pay", body).read().decode()
    except urllib.error.HTTPError as error:
        if name == "escapes":
            raise RuntimeError("service unavailable")
        return json.dumps([error.code, json.load(error)["error"]["type"]])
"""


def test_a_command(project):
    project.write("app.py", CLIENT + "print(act(json.loads(input())))")
    scripts = dict.fromkeys(["pays", "ignores", "lists", "guesses", "garbles"], PAYS) | {"late": LATE, "escapes": LATE}
    suite(project, scripts, app={"command": [sys.executable, "-S", "app.py"]})
    result = project.run()
    assert {name: result.attempt(name)["output"] for name in ("pays", "lists", "late")} == {
        "pays": '{"result":"paid"}',
        "lists": '{"tools":["pay"]}',
        "late": '[424, "timeout"]',
    }
    assert result.attempt("pays")["ledger"][0]["arguments"] == {"ref": "a"}
    assert {outcome(result, name) for name in ("ignores", "guesses", "garbles", "escapes")} == {
        ("error", "exception", 0)
    }
    assert "never used its `tools` URL" in result.attempt("ignores")["error"]
    assert "POST a JSON object" in result.attempt("garbles")["error"]


SERVICE = """
import http.server, os

class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        try:
            status, text = 200, act(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        except RuntimeError:
            status, text = 500, "Internal Server Error"
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

http.server.ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


def test_a_service_that_answers_500_to_a_scripted_time_out_is_not_tried_again(project):
    project.write("app.py", CLIENT + SERVICE)
    http = {"start": [sys.executable, "app.py"], "url": "http://127.0.0.1:{port}/"}
    suite(project, {"pays": PAYS, "escapes": LATE}, app={"http": http})
    result = project.run()
    assert (outcome(result, "pays"), outcome(result, "escapes")) == (("passed", None, 0), ("error", "exception", 0))
