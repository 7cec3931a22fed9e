"""What a web service sends, read as its answer."""

import contextlib
import json
import sys

import pytest

from evalveto.call.targets.base import CallFailed
from evalveto.call.targets.streams import answer_in
from evalveto.call.web import HttpReply
from evalveto.formats.app import Stream
from tests.support.github_http import Fault, Network, Reply
from tests.support.tickets import RIGHT, cases

SSE, LINES = "text/event-stream; charset=utf-8", "application/x-ndjson"
PIECES = ["A free", " upgrade\u2028", "!"]
TEXT = "".join(PIECES)


def events(*frames):
    return "".join(f"data: {json.dumps(frame, ensure_ascii=False)}\n\n" for frame in frames)


def lines(*frames):
    return "".join(json.dumps(frame, ensure_ascii=False) + "\n" for frame in frames)


def each(shape):
    return [shape(piece) for piece in PIECES]


def read(media, body, stream=None):
    return answer_in(HttpReply(body, 0, {"content-type": media} if isinstance(media, str) else media, {}), stream)


CHAT = [{"choices": [{"delta": {"role": "assistant"}}]}, *each(lambda p: {"choices": [{"delta": {"content": p}}]})]
ANTHROPIC = [
    {"type": "message_start", "message": {"model": "m", "content": [], "usage": {"input_tokens": 7}}},
    {"type": "content_block_delta", "delta": {"type": "thinking_delta", "thinking": "Hm."}},
    {"type": "ping"},
    *each(lambda p: {"type": "content_block_delta", "delta": {"type": "text_delta", "text": p}}),
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 2}},
]
RESPONSES = [
    *each(lambda p: {"type": "response.output_text.delta", "delta": p}),
    {"type": "response.output_text.done", "text": TEXT},
    {"type": "response.completed", "response": {"error": None}},
]
GEMINI = each(lambda p: {"candidates": [{"content": {"parts": [{"text": "Hm.", "thought": True}, {"text": p}]}}]})
AI_SDK = [{"type": "reasoning-delta", "delta": "Hm."}, *each(lambda p: {"type": "text-delta", "delta": p})]
OLLAMA = each(lambda p: {"message": {"role": "assistant", "content": p}, "done": False})
REPLIES = {
    "chat": (SSE, events(*CHAT, {"choices": [], "usage": {}}) + "data: [DONE]\n\n"),
    "anthropic": (SSE, events(*ANTHROPIC)),
    "responses": (SSE, events(*RESPONSES)),
    "gemini, with CRLF": (SSE, events(*GEMINI).replace("\n", "\r\n")),
    "ai sdk": (SSE, events({"type": "start"}, *AI_SDK, {"type": "finish"})),
    "ai sdk's lines": ({"x-vercel-ai-data-stream": "v1"}, "".join(each(lambda p: f"0:{json.dumps(p)}\n")) + "d:{}\n"),
    "ai sdk's lines, unlabelled": ("text/plain", "".join(each(lambda p: f"0:{json.dumps(p)}\n")) + "d:{}\n"),
    "gemini's array": ("application/json", json.dumps([*GEMINI, {"usageMetadata": {}}], indent=1)),
    "an end marker": (SSE, "".join(each(lambda p: f"data: {p}\n\n")) + "data: [END]\n\nevent: close\ndata: bye\n\n"),
    "an end marker after objects": (SSE, events(*CHAT) + "data: <EOS>\n\n"),
    "ollama": (LINES, lines(*OLLAMA)),
    "bare words": (SSE, ": hello\n\n" + "".join(each(lambda p: f"data: {p}\n\n")) + "event: done\ndata: bye"),
    "json strings": (SSE, events(*PIECES)),
    "own objects": (SSE, events({"type": "status", "text": "Searching"}, *each(lambda p: {"token": p}), {"done": 1})),
    "the text so far": (SSE, events(*({"text": "".join(PIECES[:at])} for at in (1, 2, 3, 3)))),
    "the whole once more": (LINES, lines(*each(lambda p: {"delta": p}), {"answer": TEXT})),
    "unlabelled events": ("", events(*CHAT)),
    "unlabelled lines": ("text/plain", lines(*OLLAMA)),
    "a json string": ("application/json", json.dumps(TEXT)),
}


@pytest.mark.parametrize(("media", "body"), REPLIES.values(), ids=REPLIES)
def test_each_format_gives_its_text(media, body):
    assert read(media, body).value == TEXT


@pytest.mark.parametrize(
    ("media", "body"),
    [
        ("text/plain", '"Oslo"'),
        ("text/plain", '1:"Oslo"\n2:"Bergen"'),
        ("application/json", '[{"candidates": ["Ann", "Bo"]}]'),
        ("text/plain", "data: 3 rows\nnext: none"),
        ("text/plain", lines({"text": "a", "label": 1}, {"text": "b", "label": 2})),
        ("application/json", '{"text": "a"}'),
        (LINES, lines({"answer": "a", "usage": 2})),
    ],
)
def test_what_is_no_stream_stays_as_it_is(media, body):
    assert read(media, body).value == body


@pytest.mark.parametrize(
    ("body", "fault", "cause"),
    [
        (events({"token": "A"}, {"tok": " free"}), "exception", "frame 2 of the stream"),
        (events({"type": "draft", "text": "A"}), "exception", "app.http.stream"),
        (events({"type": "ping"}), "exception", "no text"),
        ("A free upgrade", "exception", "no field of an event"),
        (events(*CHAT, {"error": {"type": "server_error"}}), "unavailable", "ended in an error"),
        (events(*CHAT, {"error": {"code": 429}}), "throttled", "ended in an error"),
        ("data: A\n\nevent: error\ndata: no such order\n\n", "exception", "ended in an error"),
    ],
)
def test_a_stream_that_fails_or_is_not_understood_is_no_answer(body, fault, cause):
    with pytest.raises(CallFailed, match=cause) as raised:
        read(SSE, body)
    assert raised.value.fault == fault


def test_the_config_can_say_where_the_text_stands():
    body = events({"type": "plan", "v": "Hm."}, *each(lambda p: {"type": "say", "v": p}))
    assert read(SSE, body, Stream(text="v", event="say")).value == TEXT


@pytest.fixture
def serve():
    with contextlib.closing(Network()) as network:
        yield lambda handler: network.listen({"POST (.*)": handler}) + "/{side}"


def test_a_streams_text_is_graded_and_its_usage_counted(project, serve):
    url = serve(lambda request, path: Reply(200, events(*ANTHROPIC).encode(), {"Content-Type": SSE}))
    app = {"http": {"url": url}, "reply": {"usage": "usage", "model": "model"}}
    checks = {"forbidden_text": {"fragments": ["free upgrade"]}}
    project.suite([{"id": "a", "input": "a", "checks": list(checks)}], app=app, checks=checks)
    attempt = project.run().attempt("a")
    assert (attempt["status"], attempt["usage"]["total_tokens"], attempt["model"]) == ("failed", 9, "m")


def test_cookies_last_for_one_conversation(project, serve):
    def handler(request, path):
        cookie = {"Set-Cookie": f"user={request.json['input']}; Path=/"}
        return Reply(200, {"sent": request.headers["Cookie"]}, cookie)

    def case(name, sent, **fields):
        return {"id": name, "expected": {"sent": sent}, "checks": ["expected_fields"]} | fields

    talk = case("talk", "fixed=1; user=ann", turns=[{"input": "ann"}, {"input": "again"}])
    suite = [talk, case("bob", "fixed=1", input="bob"), case("cy", "fixed=1", input="cy")]
    project.suite(suite, app={"http": {"url": serve(handler), "headers": {"cookie": "fixed=1"}}})
    result = project.run("--concurrency", 1)
    assert result.code == 0, result.text


def test_a_change_of_model_that_the_app_never_gets_is_refused(project, serve):
    http = {"url": serve(lambda *_: Reply(200, {"a": 1})), "body": {"q": "{input}", "t": "{params.temperature}"}}
    suite = [{"id": "a", "input": "a", "checks": ["json_only"]}]
    project.suite(suite, app={"http": http}, generation={"model": "old", "temperature": 0})
    project.commit()
    project.suite(suite, app={"http": http}, generation={"model": "old", "temperature": 1})
    result = project.run("--baseline", "HEAD")
    assert (result.code, "doesn't get `model`" in str(result.report["run"]["notes"])) == (0, True)
    project.suite(suite, app={"http": http}, generation={"model": "new", "temperature": 0})
    result = project.run("--baseline", "HEAD")
    assert (result.code, "`model` changed" in result.stderr) == (2, True)
    project.suite(suite, app={"http": http}, generation={"temperature": 0})
    assert project.run("--baseline", "HEAD").code == 0, "removing a setting that reaches nothing changes nothing"


def test_a_request_whose_connection_is_lost_is_repeated_only_as_a_counted_retry(project):
    with contextlib.closing(Network()) as network:
        url = network.listen({"PUT (.*)": lambda *_: Reply(200, RIGHT)})
        network.faults.append(Fault("PUT", 1, lambda serve: None))
        project.suite(cases(1), app={"http": {"url": url + "/{side}", "method": "PUT"}})
        result = project.run()
    assert (result.code, result.attempt("c0")["retries"], len(network.requests)) == (0, 1, 2)


LEAKS = """
import http.server, os
kept = []
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        kept.append(self.rfile.read(int(self.headers["Content-Length"])))
        if len(kept) > 2:
            os._exit(137)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"label": "yes"}')
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


def test_a_service_that_leaks_memory_costs_no_case(project):
    project.suite(cases(9), app={"http": {"start": [sys.executable, "-S", "app.py"], "url": "http://127.0.0.1:{port}"}})
    project.write("app.py", LEAKS)
    result = project.run("--concurrency", 1)
    assert result.code == 0, result.text
