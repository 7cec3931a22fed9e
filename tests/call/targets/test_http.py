"""What a web service sends, read as its answer."""

import contextlib
import json
import sys

import pytest

from evalveto.call.targets.base import CallFailed
from evalveto.call.targets.streams.answer import answer_in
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


def named(*frames):
    return "".join(f"event: {name}\r\ndata: {json.dumps(data)}\r\n\r\n" for name, data in frames)


def message(kind, name, content):
    return {"type": kind, "id": name, "content": content}


CHAT = [{"choices": [{"delta": {"role": "assistant"}}]}, *each(lambda p: {"choices": [{"delta": {"content": p}}]})]
ANTHROPIC = [
    {"type": "message_start", "message": {"model": "m", "content": [], "usage": {"input_tokens": 7}}},
    {"type": "content_block_delta", "delta": {"type": "thinking_delta", "thinking": "Hm."}},
    {"type": "ping"},
    *each(lambda p: {"type": "content_block_delta", "delta": {"type": "text_delta", "text": p}}),
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 2}},
    {"type": "message_stop"},
]
RESPONSES = [
    *each(lambda p: {"type": "response.output_text.delta", "delta": p}),
    {"type": "response.output_text.done", "text": TEXT},
    {"type": "response.completed", "response": {"error": None}},
]
GEMINI = each(lambda p: {"candidates": [{"content": {"parts": [{"text": "Hm.", "thought": True}, {"text": p}]}}]})
GEMINI[-1]["candidates"][0]["finishReason"] = "STOP"
AI_SDK = [{"type": "reasoning-delta", "delta": "Hm."}, *each(lambda p: {"type": "text-delta", "delta": p})]
OLLAMA = [*each(lambda p: {"message": {"role": "assistant", "content": p}, "done": False}), {"done": True}]
RUN, END = ("metadata", {"run_id": "r"}), "event: end\r\n\r\n"
BLOCKS = each(
    lambda p: message("AIMessageChunk", "b", [{"type": "thinking", "text": "Hm."}, {"type": "text", "text": p}])
)
BEFORE = [message("AIMessageChunk", "a", "Let me look."), message("tool", "t", "Found it.")]
STATES = [{"messages": [message("human", "h", "Hi"), *rest]} for rest in ([], [message("ai", "b", TEXT)])]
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
    "unlabelled events": ("", events(*CHAT) + "data: [DONE]\n\n"),
    "unlabelled lines": ("text/plain", lines(*OLLAMA)),
    "chat without a marker": (SSE, events(*CHAT, {"choices": [{"delta": {}, "finish_reason": "stop"}]})),
    "ai sdk's lines with steps": (
        "",
        'f:{"messageId":"m"}\n' + "".join(each(lambda p: f"0:{json.dumps(p)}\n")) + "d:{}",
    ),
    "langserve": (SSE, named(RUN, *each(lambda p: ("data", p))) + END),
    "langserve's chunks": (SSE, named(RUN, *(("data", chunk) for chunk in BLOCKS)) + END),
    "langserve's retrieval": (SSE, named(("data", {"context": [{}]}), *each(lambda p: ("data", {"answer": p}))) + END),
    "langchain's events": (
        SSE,
        named(*(("data", {"event": "on_chat_model_stream", "data": {"chunk": c}}) for c in (BEFORE[0], *BLOCKS))) + END,
    ),
    "langgraph's values": (SSE, named(RUN, *(("values", state) for state in STATES))),
    "langgraph's updates": (SSE, named(RUN, ("updates", {"search": None}), ("updates", {"agent": STATES[1]}))),
    "langgraph's tuples": (SSE, named(RUN, *(("messages", [m, {"langgraph_node": "n"}]) for m in (*BEFORE, *BLOCKS)))),
    "langgraph's partial messages": (
        SSE,
        named(("messages/metadata", {}), *(("messages/partial", [message("ai", "b", TEXT[:n])]) for n in (2, 5, 99))),
    ),
    "sse-starlette": (SSE, ": ping - 12:00\r\n\r\n" + named(*each(lambda p: ("token", {"token": p})), ("done", {}))),
    "ids beside the text": (SSE, events({"conversationId": "c"}, *each(lambda p: {"delta": p}), {"message_id": 1})),
    "one piece, and the whole": (LINES, lines({"delta": TEXT}, {"answer": TEXT})),
    "one line": (LINES, lines({"delta": TEXT})),
    "plain text": ("text/plain", TEXT),
    "a json string": ("application/json", json.dumps(TEXT)),
}


@pytest.mark.parametrize(("media", "body"), REPLIES.values(), ids=REPLIES)
def test_each_format_gives_its_text(media, body):
    assert read(media, body).value == TEXT


def test_empty_braces_among_words_are_a_word():
    assert read(SSE, "data: a = \n\ndata: {}\n\nevent: done\ndata: {}\n\n").value == "a = {}"
    assert read(SSE, events({}, {"token": "a"}, {})).value == "a"


@pytest.mark.parametrize(("media", "shape"), [(SSE, "data: {}\n\n"), (LINES, "{}\n")])
def test_an_emoji_that_is_cut_between_frames_is_whole(media, shape):
    halves = ["Hi \ud83d", "", "\ude00\ud83d", "\ude01 \\ud83d", "\ude00"]
    body = "".join(shape.format(json.dumps({"token": half, "id": "a"})) for half in halves)
    assert read(media, body).value == "Hi 😀😁 \\ud83d\ufffd"


CLOSED = [
    "chat",
    "anthropic",
    "responses",
    "gemini, with CRLF",
    "ai sdk",
    "ollama",
    "langserve",
    "chat without a marker",
]


@pytest.mark.parametrize("name", CLOSED)
def test_no_part_of_a_stream_whose_format_has_an_end_is_an_answer(name):
    media, body = REPLIES[name]
    for length in range(len(body)):
        with contextlib.suppress(CallFailed):
            assert read(media, body[:length]).value == TEXT, body[:length]


def test_the_first_token_is_the_first_of_the_answers_own_text():
    for body, line in ((events(*ANTHROPIC), 6), (REPLIES["langgraph's tuples"][1], 10)):
        arrivals = [(lines, float(lines)) for lines in range(40)]
        assert answer_in(HttpReply(body, 50, {"content-type": SSE}, {}, arrivals), None).first_token == line + 1


def test_a_graph_without_messages_answers_with_its_last_state():
    assert read(SSE, named(RUN, ("values", {"q": 1}), ("values", {"q": 1, "a": 2}))).value == {"q": 1, "a": 2}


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
        (events({"token": "A"}) + 'data: {"token": " fr', "unavailable", "cut off"),
        (events({"token": "A"}) + 'data: {"token": " fr\n\n', "unavailable", "cut off"),
        ("data: A\n\ndata:  fr", "unavailable", "cut off"),
        ("data: {'token': 'A'}\n\ndata: [DONE]\n\n", "exception", "frame 1 is not valid JSON"),
        (events(*AI_SDK, {"type": "abort"}) + "data: [DONE]\n\n", "exception", "ended in an error"),
        (named(RUN, ("values", STATES[0])), "exception", "doesn't end in a message"),
        (named(RUN, *(("messages", [m, {}]) for m in BEFORE)), "exception", "doesn't end in a message"),
        (named(RUN, ("data", "A"), ("error", {"status_code": 500, "message": "x"})), "unavailable", "in an error"),
        ("A free upgrade", "exception", "no field of an event"),
        (events(*CHAT, {"error": {"type": "server_error"}}), "unavailable", "ended in an error"),
        (events(*CHAT, {"error": {"code": 429}}), "throttled", "ended in an error"),
        ("data: A\n\nevent: error\ndata: no such order\n\n", "exception", "ended in an error"),
        ("data: A\n\ndata: [ERROR] no such order\n\n", "exception", "ended in an error"),
        ("data: [ERROR] Error code: 429\n\ndata: [DONE]\n\n", "throttled", "ended in an error"),
        ("data: A\n\ndata: Error: no such order\n\n", "exception", "ended in an error"),
        (events({"token": "A"}, {"token": "[error] no such order"}), "exception", "ended in an error"),
        (events({"token": "A"}) + "data: Something went wrong\n\n", "exception", "followed by plain text"),
    ],
)
def test_a_stream_that_fails_or_is_not_understood_is_no_answer(body, fault, cause):
    with pytest.raises(CallFailed, match=cause) as raised:
        read(SSE, body)
    assert raised.value.fault == fault


@pytest.mark.parametrize("words", [["A line with ", "[ERROR]", " is bad"], ["Error: 404 means not found"]])
def test_an_answer_may_tell_of_an_error(words):
    assert read(SSE, events(*words)).value == "".join(words)


def test_the_config_can_say_where_the_text_stands():
    body = events({"type": "plan", "v": "Hm."}, *each(lambda p: {"type": "say", "v": p}))
    assert read(SSE, body, Stream(text="v", event="say")).value == TEXT


def test_the_config_can_say_how_a_stream_ends():
    assert read(SSE, events(*CHAT), Stream(end=False)).value == TEXT
    assert read(SSE, events(*PIECES, {"type": "usage"}), Stream(end="usage")).value == TEXT
    with pytest.raises(CallFailed, match="cut off"):
        read(SSE, events(*PIECES), Stream(end="usage"))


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


def chunk(delta, finish=None):
    envelope = {
        "id": "chatcmpl-B9MHDbslfkBeAs8l4bebGdFOJ6PeG",
        "object": "chat.completion.chunk",
        "created": 1741570283,
    }
    envelope |= {"model": "gpt-4o-2024-08-06", "service_tier": "default", "system_fingerprint": "fp_fc9f1d7035"}
    return events(envelope | {"choices": [{"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}]})


THOUGHT, GOOD = chunk({"reasoning_content": " hm"}), chunk({"content": "good"}, "stop") + "data: [DONE]\n\n"


@pytest.mark.parametrize("kind", ["http", "python"])
@pytest.mark.slow
def test_long_reasoning_fits_in_a_stream(project, serve, kind):
    url = serve(lambda request, path: Reply(200, (THOUGHT * 128_000 + GOOD).encode(), {"Content-Type": SSE}))
    project.write("app.py", f"def answer(text):\n    yield from [{THOUGHT!r}] * 128_000 + [{GOOD!r}]")
    app = {"http": {"url": url}} if kind == "http" else {"python": "app:answer"}
    project.suite([{"id": "a", "input": "a", "checks": [{"equals": "good"}]}], app=app)
    result = project.run()
    assert result.code == 0, result.text


@pytest.mark.parametrize(
    ("media", "piece", "times", "what"),
    [
        (SSE, events({"token": "x" * 100_000}), 90, "the answer is larger than the limit of 8 MB"),
        ("text/plain", "x" * 100_000 + "\n", 90, "the answer is larger than the limit of 8 MB"),
        (SSE, events({"token": "x" * 100_000}), 650, "the stream is larger than the limit of 64 MB"),
        (SSE, "data: x\n\n", 1_000_000, "or 500,000 pieces"),
    ],
    ids=["its text", "no stream", "its bytes", "its frames"],
)
def test_a_stream_and_its_answer_each_have_a_limit(project, serve, media, piece, times, what):
    url = serve(lambda request, path: Reply(200, piece.encode() * times, {"Content-Type": media}))
    project.suite([{"id": "a", "input": "a", "checks": [{"equals": "good"}]}], app={"http": {"url": url}})
    assert what in project.run().attempt("a")["error"]


@pytest.mark.parametrize(
    ("unclosed", "regressed"),
    [
        ({"candidate": "b"}, ["b"]),
        ({"candidate": "abc"}, ["a", "b", "c"]),
        ({"baseline": "abc"}, []),
        ({"candidate": "b", "baseline": "b"}, []),
    ],
    ids=["one case", "all cases", "the change adds it", "a route that never sends it"],
)
def test_a_stream_without_the_services_usual_end_is_no_answer(project, serve, unclosed, regressed):
    def stream(request, path):
        end = "" if request.json["input"] in unclosed.get(path.strip("/"), "") else "data: [DONE]\n\n"
        return Reply(200, (events({"token": "Fine"}) + end).encode(), {"Content-Type": SSE})

    suite = [{"id": name, "input": name, "expected": "Fine", "checks": ["contains"]} for name in "abc"]
    project.suite(suite, app={"http": {"url": serve(stream)}})
    project.commit()
    for cache in ("cold", "warm"):
        result = project.run("--baseline", "HEAD")
        assert (result.code, result.report["regressed"]) == (bool(regressed), regressed), (cache, result.text)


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


def talks(*names, turns=3):
    said = [[f"{name}{turn}" for turn in range(turns)] for name in names]
    return [
        {
            "id": texts[0],
            "turns": [{"input": t} for t in texts],
            "expected": {"heard": texts},
            "checks": ["expected_fields"],
        }
        for texts in said
    ]


def test_a_turn_that_is_tried_again_leaves_no_trace_in_the_session(project, serve):
    sessions, failed = {}, set()

    def handler(request, path):
        session, text = request.json["session"], request.json["text"]
        assert (path[-36:], request.headers["X-Session"]) == (session, f"s {session}")
        sessions.setdefault(session, []).append(text)
        if text in ("a0", "b1", "b2") and text not in failed:
            failed.add(text)
            return Reply(503, {}, {"Retry-After": "0"})
        return Reply(200, {"heard": sessions[session]})

    http = {"url": serve(handler) + "/{session}", "headers": {"X-Session": "s {session}"}}
    http["body"] = {"text": "{input}", "session": "{session}"}
    project.suite(talks("a", "b", "c"), app={"http": http}, generation={"attempts_per_case": 2})
    result = project.run()
    assert (result.code, result.report["run"]["retries"], len(sessions)) == (0, 3, 9), result.text


def test_a_value_from_one_reply_goes_into_the_next_request(project, serve):
    heard = {}

    def handler(request, path):
        text = request.json["text"]
        first = text.endswith("0")
        assert (request.json.keys(), request.headers["X-Last"] is None) == (
            {"text"} if first else {"text", "id"},
            first,
        )
        heard.setdefault(number := request.json.get("id", ord(text[0])), []).append(text)
        said = {"chat": {"id": number}} if first and text != "c0" else {}
        return Reply(200, said | {"heard": heard[number]}, {"X-Turn": text})

    body = {"text": "{input}", "id": "{reply.chat.id}"}
    http = {"url": serve(handler), "headers": {"X-Last": "after {reply.x-turn}"}, "body": body}
    project.suite(talks("a", "b", "c"), app={"http": http})
    result = project.run()
    assert [case["candidate"]["status"] for case in result.report["cases"]] == ["passed", "passed", "error"]
    assert "turn 2: no earlier reply had `chat.id`" in result.attempt("c0")["error"]


FORGETS = """
import http.server, json, os, time
heard = {}
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        heard.setdefault(body["session"], []).append(body["text"])
        if body["text"] == "b0" and not os.path.exists("died"):
            open("died", "w").close()
            os._exit(137)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"heard": heard[body["session"]]}).encode())
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


def test_a_conversation_begins_again_when_its_service_was_replaced_between_turns(project):
    http = {"start": [sys.executable, "-S", "app.py"], "url": "http://127.0.0.1:{port}"}
    project.suite(talks("a", "b"), app={"http": http | {"body": {"text": "{input}", "session": "{session}"}}})
    project.write("app.py", FORGETS)
    result = project.run("--concurrency", 1)
    assert (result.code, result.attempt("a0")["retries"]) == (0, 1), result.text


def test_a_generators_first_token_is_its_first_piece_with_text(project):
    project.suite(cases(1))
    project.write(
        "app.py",
        """
        import time
        def answer(text):
            for piece in ("", "A", "B"):
                yield piece
                time.sleep(0.02)
        """,
    )
    attempt = project.run().attempt("c0")
    assert 20 <= attempt["first_token_ms"] <= attempt["latency_ms"] - 20


def test_a_mistyped_placeholder_is_refused_before_any_call(project):
    project.suite(cases(1), app={"http": {"url": "http://127.0.0.1:1/{side}", "body": {"id": "{session_id}"}}})
    result = project.run()
    assert (result.code, "`{session_id}`" in result.stderr, "did you mean `{session}`" in result.stderr) == (
        2,
        True,
        True,
    )


def test_a_limit_on_the_first_token_is_not_met_by_a_reply_that_is_no_stream(project, serve):
    app = {"http": {"url": serve(lambda *_: Reply(200, RIGHT))}}
    project.suite(cases(1), app=app, thresholds={"latency_first_token_p95_ms": {"maximum": 60_000}})
    assert project.run().code != 0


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
