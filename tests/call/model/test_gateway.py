"""Apps in other languages, whose model's address is replaced. curl stands for them."""

import asyncio
import contextlib
import gzip
import json
import os
import shutil
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from evalveto.call.model import protocol
from evalveto.call.model.gateway import gateway
from evalveto.call.model.protocol import End, Head
from evalveto.core.errors import SuiteError
from tests.support.components import require
from tests.support.github_http import Loopback, Reply
from tests.support.providers import Answer
from tests.support.tap_runner import TapRunner

NAME = "OPENAI_BASE_URL"
ASK = """\
    text=$(sed 's/.*"input":"\\([^"]*\\)".*/\\1/')
    curl -sS --fail-with-body --compressed "$OPENAI_BASE_URL/chat/completions" \\
      -H "Authorization: ${AUTHORIZATION:-Bearer $OPENAI_API_KEY}" \\
      -d '{"model": "m", "messages": [{"role": "user", "content": "'"$text"'"}]}'
"""
CASES = [{"id": f"c{n}", "input": f"Question {n}", "checks": ["said"]} for n in range(3)]


@pytest.fixture(autouse=True)
def _curl():
    require(shutil.which("curl"), "curl is not installed")


def suite(project, model, **app):
    project.env |= model.env
    project.write("ask.sh", ASK)
    checks = {"said": {"type": "contains", "value": "You said"}}
    project.suite(CASES, app=app or {"command": ["sh", "ask.sh"]}, checks=checks, model_calls={"base_url_env": [NAME]})
    return project.commit()


def test_a_command_pays_once(project, model):
    model.behaviour = lambda call: Answer(f"You said: {call.text}", gzip=True, delay=0.3)
    base = suite(project, model)
    project.write("notes.txt", "Nothing that the model sees.")
    for made in (3, 0):
        model.reset()
        result = project.run("--baseline", base)
        assert (result.code, len(model.calls)) == (0, made), result.text
        assert [case["reached"] for case in result.report["cases"]] == [False] * 3
        assert result.attempt("c0")["usage"]["input_tokens"] == 100
        assert result.attempt("c0")["latency_ms"] >= 300


SERVICE = """
    import json, os, urllib.request
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            text = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
            body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}).encode()
            url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
            said = urllib.request.urlopen(urllib.request.Request(url, body, {"Authorization": "Bearer k"})).read()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.loads(said)["choices"][0]["message"]["content"].encode())

    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


def test_a_served_stream_begins_as_soon_as_the_real_one_did(project, model):
    model.behaviour = lambda call: Answer(f"You said: {call.text}", pause=0.2)
    suite(project, model)
    streaming = ASK.replace('"model": "m"', '"model": "m", "stream": true')
    project.write("ask.sh", streaming.replace("-sS", "-sS -w ' %{time_starttransfer} %{time_total}'"))
    cases = [case | {"checks": ["timed"]} for case in CASES[:1]]
    sections = {"checks": {"timed": {"type": "contains", "value": "DONE"}}, "report": {"include_raw_outputs": True}}
    project.suite(cases, app={"command": ["sh", "ask.sh"]}, model_calls={"base_url_env": [NAME]}, **sections)
    for _ in ("cold", "warm"):
        first, whole = map(float, project.run("--no-baseline").attempt("c0")["output"].split()[-2:])
        assert whole - first > 0.4
    assert len(model.calls) == 1


def test_a_service_is_traced_by_content_and_counted_once_though_it_has_a_tap(project, model):
    project.write("service.py", SERVICE)
    base = suite(project, model, http={"start": ["python", "service.py"], "url": "http://127.0.0.1:{port}/"})
    project.write("notes.txt", "Nothing that the model sees.")
    result = project.run("--baseline", base)
    assert (result.code, len(model.calls)) == (0, 3), result.text
    assert [result.report["run"]["model_calls"][key] for key in ("made", "reused")] == [3, 3]
    assert [case["reached"] for case in result.report["cases"]] == [False] * 3


def test_a_signed_request_ends_the_run_with_the_cause(project, model):
    suite(project, model)
    result = project.run(env={"AUTHORIZATION": "AWS4-HMAC-SHA256 Credential=x/y"})
    assert result.code == 2, result.text
    assert "signs its requests (AWS SigV4)" in result.text
    assert not model.requests


@pytest.fixture
def through(tmp_path):
    """Runs a line of shell behind a gateway. Gives what it printed, and what the runner was told."""

    def run(line, decide=lambda told: protocol.GO, names=(NAME,), **variables):
        async def main(env):
            async with gateway(names, env, tmp_path, pytest.fail) as changed:
                shell = await asyncio.create_subprocess_shell(line, env=env | changed, stdout=subprocess.PIPE)
                return (await shell.communicate())[0]

        with TapRunner(decide) as runner:
            watching = {name: value for name, value in runner.env().items() if name.startswith("EVALVETO_WATCH")}
            printed = asyncio.run(main({"PATH": os.environ["PATH"]} | watching | variables))
        return printed, runner.told

    return run


@pytest.mark.parametrize(
    ("path", "options", "is_asked"),
    [
        ("/chat/completions?a=%2f+b&a=", "-d '{}' -H 'X-Twice: 1' -H 'X-Twice: é' -H 'Cookie: a=b'", True),
        ("/messages", "-d '{}' -H User-Agent: -H Accept: -H Content-Type:", True),
        ("/messages", "-d 'as it is' -H 'Content-Encoding: gzip' --compressed", True),
        ("/models/a%3Ab//c", "", False),
        ("/files", "-X PUT -d abc", False),
        ("/files", "-d abc -H 'Transfer-Encoding: chunked'", False),
        ("/files/1", "-X DELETE -H 'Content-Length: 0'", False),
    ],
)
def test_the_provider_gets_the_very_request(through, path, options, is_asked):
    seen = []

    def answer(request):
        seen.append((request.method, request.target, sorted(request.headers.items()), request.body))
        return Reply(307, b"moved", {"Location": "/elsewhere"})

    with contextlib.closing(Loopback(answer)) as server:
        address = server.origin.replace("//", "//user:word@") + "/v1"
        line = f'curl -sS -w "%{{http_code}}" {options} "${NAME}{path}"'
        direct = subprocess.check_output(line, shell=True, env={"PATH": os.environ["PATH"], NAME: address})
        printed, told = through(line, **{NAME: address})
    assert printed == direct == b"moved307"
    assert seen[1] == seen[0]
    assert [one.ask.url for one in told] == [f"{server.origin}/v1{path}"] * is_asked


@pytest.mark.parametrize(("ending", "code", "broke"), [("whole", b"0", None), ("cut", b"18", "connection")])
def test_a_stream_arrives_as_it_comes_and_ends_as_it_did(through, tmp_path, ending, code, broke):
    got = tmp_path / "got"

    def parts():
        yield b"first"
        while not (got.exists() and got.read_bytes()):
            time.sleep(0.005)
        if ending == "cut":
            raise ConnectionAbortedError

    with contextlib.closing(Loopback(lambda request: Reply(200, parts()))) as server:
        printed, [told] = through(f'curl -sN -m 20 -o {got} -d x "${NAME}/messages"; echo $?', **{NAME: server.origin})
    assert (printed.strip(), told.reply, told.end) == (code, b"first", End(broke))


def test_the_app_gets_a_reply_compressed_and_the_runner_decoded(through):
    packed = gzip.compress(b"text")
    with contextlib.closing(Loopback(lambda request: Reply(200, packed, {"Content-Encoding": "gzip"}))) as server:
        printed, [told] = through(f'curl -s -d x "${NAME}/messages"', **{NAME: server.origin})
    assert (printed, told.reply) == (packed, b"text")


def test_a_served_reply_takes_its_time(through, model):
    served = Head(200, [], skipped=0.3), b"text"
    line = f'curl -s -m 0.1 -d x "${NAME}/messages"; echo $?; curl -s -d x "${NAME}/messages"'
    printed, told = through(line, lambda told: served, **model.env)
    assert (printed, told[0].ask.most_skipped, model.requests) == (b"28\ntext", 0, [])


def test_only_the_whole_address_leads_anywhere(through, model):
    line = f'curl -s -d x "${{{NAME}%%/evalveto*}}/v1/messages" "${{{NAME}%/v1}}0/v1/messages"'
    printed, told = through(line, **model.env)
    assert (printed.count(b"has dropped the path"), told, model.requests) == (2, [], [])


def test_the_gateway_goes_through_the_users_proxy_and_the_app_does_not(through):
    with contextlib.closing(Loopback(lambda request: Reply(200, request.target.encode()))) as proxy:
        variables = {NAME: "http://model.invalid/v1", "http_proxy": proxy.origin}
        printed, [told] = through(f'curl -s -d x "${NAME}/messages"', **variables)
    assert printed.decode() == told.ask.url == "http://model.invalid/v1/messages"


def test_the_users_certificates_are_trusted_and_no_others(through, tmp_path):
    require(shutil.which("openssl"), "openssl is not installed")
    certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out ca.pem"
    certify += " -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(certify.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        line, address = f'curl -s "${NAME}/models"', {NAME: f"https://127.0.0.1:{server.server_port}"}
        refused, trusted = (through(line, **address, **more)[0] for more in ({}, {"CURL_CA_BUNDLE": "ca.pem"}))
        server.shutdown()
    assert "CertificateError" in json.loads(refused)["error"]["message"]
    assert b"Unsupported method" in trusted


def test_a_well_known_variable_has_its_providers_address(through):
    printed, _ = through(f"echo ${NAME}")
    assert printed.startswith(b"http://127.0.0.1:")
    assert printed.endswith(b"/v1\n")


@pytest.mark.parametrize(
    ("name", "variables", "dotenv", "message"),
    [
        ("LLM_URL", {}, "", "lists LLM_URL, which is not set"),
        ("LLM_URL", {"LLM_URL": "localhost:11434"}, "", "not an http or https URL"),
        (NAME, {}, f"{NAME}=https://proxy.invalid", "name that file in `app.env_file`"),
        (NAME, {"SSL_CERT_FILE": "none.pem"}, "", "SSL_CERT_FILE names no file of certificates"),
    ],
)
def test_an_address_that_cannot_be_used_is_refused(through, tmp_path, name, variables, dotenv, message):
    (tmp_path / ".env").write_text(dotenv)
    with pytest.raises(SuiteError, match=message):
        through("true", names=[name], **variables)
