"""Where a reply has counts, they are 1,000 tokens in, 900 of them cached, and 550 out, 500 of them reasoning."""

import base64
import json
import random

import httpx
import pytest

from evalveto.call.faults import classify_error
from evalveto.traces.model.records import ModelRequest, Tokens
from evalveto.traces.model.replies import read_reply
from evalveto.traces.model.requests import read_request
from tests.support.providers import Answer, Model, ToolCall, Usage
from tests.support.providers.bedrock import _frame as aws_frame
from tests.support.providers.exchange import sse
from tests.traces.model.test_requests import BODY_OF, CLAUDE, CONTENTS, PATH_OF, altered

STREAM = {"stream": True}
ASKS = {api: (PATH_OF[api], BODY_OF[api]) for api in PATH_OF} | {
    "invoke": ("/model/m/invoke", CLAUDE),
    "chat stream": (PATH_OF["chat"], BODY_OF["chat"] | STREAM | {"stream_options": {"include_usage": True}}),
    "responses stream": (PATH_OF["responses"], BODY_OF["responses"] | STREAM),
    "anthropic stream": (PATH_OF["anthropic"], BODY_OF["anthropic"] | STREAM),
    "gemini stream": ("/v1/models/m:streamGenerateContent?alt=sse", CONTENTS),
    "converse stream": ("/model/m/converse-stream", BODY_OF["converse"]),
    "invoke stream": ("/model/m/invoke-with-response-stream", CLAUDE),
}
CALLS = [("weather", {"city": "São\u2028Paulo"}), ("weather", {"city": "Oslo"}), ("time", {})]
ANSWER = Answer("Let me see.", [ToolCall(*call) for call in CALLS], Usage(1000, 550, 900, 500))


@pytest.fixture(scope="module")
def ask():
    model = Model()

    def exchange(name, answer):
        model.behaviour = lambda call: answer
        reply = client.post(model.origin + ASKS[name][0], json=ASKS[name][1])
        request = read_request(str(reply.url), reply.request.content)
        return request, reply.status_code, dict(reply.headers), reply.content

    with httpx.Client(trust_env=False) as client:
        yield exchange
    model.close()


def calls(reply):
    return [(step.name, step.arguments) for _, step in reply.tool_calls]


@pytest.mark.parametrize("name", ASKS)
def test_a_whole_reply(ask, name):
    reply = read_reply(*ask(name, ANSWER))
    assert (reply.is_whole, reply.error, reply.unread, calls(reply)) == (True, None, None, CALLS)
    assert reply.tokens[:4] == (1000, 550, 900, 0)
    assert reply.tokens.reasoning == 500 or name.startswith(("anthropic", "converse", "invoke"))
    assert reply.model == (None if name.startswith("converse") else "m")
    assert read_reply(*ask(name, Answer("It was", truncated=True))).is_whole


@pytest.mark.parametrize("name", ASKS)
def test_a_reply_that_is_cut_off_before_its_last_event_is_not_whole(ask, name):
    *head, body = ask(name, ANSWER)
    end = len(body.removesuffix(b"data: [DONE]\n\n").rstrip())
    cuts = [at for at in range(end) if at % 29 == 0 or at > end - 9 or body[at - 1] == ord("\n") or not body[at]]
    assert [at for at in cuts if read_reply(*head, body[:at]).is_whole] == []


@pytest.mark.parametrize("name", ASKS)
def test_a_failure_is_classified(ask, name):
    for status, fault in {400: "exception", 403: "refused", 429: "throttled", 503: "unavailable"}.items():
        reply = read_reply(*ask(name, Answer(status=status)))
        assert (reply.is_whole, reply.unread, classify_error("", reply.error).fault) == (False, None, fault)
    reply = read_reply(*ask(name, Answer("one two three", fault="error")))
    assert not reply.is_whole
    assert classify_error("", reply.error).fault in ("throttled", "unavailable")


def read(api, body, status=200, headers=None, url="", **sent):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return read_reply(ModelRequest(api, url, "m", sent), status, headers or {}, body)


def events(*frames):
    return b"".join(map(sse, frames))


def lines(*frames):
    return "".join(json.dumps(frame) + "\n" for frame in frames).encode()


def chunks(*frames):
    return b"".join(aws_frame("chunk", {"bytes": base64.b64encode(json.dumps(f).encode()).decode()}) for f in frames)


def delta(finish=None, index=0, **fields):
    return {"choices": [{"index": index, "delta": fields, "finish_reason": finish}]}


def candidate(*parts, **fields):
    return {"candidates": [{"content": {"parts": list(parts)}, **fields}]}


HI, DONE = delta(content="Hi"), b"data: [DONE]\n\n"
FAILURES = {
    "openrouter": ("chat", {"error": {"code": 429, "message": "Slow down"}}, 200, "throttled"),
    "openrouter's choice": ("chat", {"choices": [{"message": {}, "error": {"code": 502}}]}, 200, "unavailable"),
    "finished by an error": ("chat", events(HI, delta("error")) + DONE, 200, "unavailable"),
    "azure": ("chat", events(HI, {"error": {"code": "429"}}), 200, "throttled"),
    "vllm": ("chat", events({"object": "error", "code": 500}) + DONE, 200, "unavailable"),
    "a named event": ("chat", events(HI) + b"event: error\ndata: Bad gateway\n\n", 200, "unavailable"),
    "no money": ("chat", {"error": {"code": "insufficient_quota"}}, 429, "refused"),
    "a proxy's page": ("chat", b"<html>\xff</html>", 502, "unavailable"),
    "nothing": ("chat", b"", 503, "unavailable"),
    "mistral": ("chat", {"object": "error", "message": {"detail": []}}, 422, "exception"),
    "failed": ("responses", {"status": "failed", "error": {"code": "rate_limit_exceeded"}}, 200, "throttled"),
    "failed mutely": ("responses", {"status": "failed", "output": []}, 200, "unavailable"),
    "failed in a stream": ("responses", events({"response": {"error": {"code": "invalid_prompt"}}}), 200, "exception"),
    "an error event": ("responses", events({"type": "error", "code": "server_error"}), 200, "unavailable"),
    "anthropic's time-out": ("anthropic", sse({"error": {"type": "timeout_error"}}, "error"), 200, "unavailable"),
    "gemini's key": ("gemini", [{"error": {"code": 400, "message": "API key not valid."}}], 400, "refused"),
    "gemini's array": ("gemini", [candidate(), {"error": {"code": 503}}], 200, "unavailable"),
    "gemini's break": ("gemini", sse(candidate()) + b'{\n "error": {\n  "code": 429\n }\n}\n', 200, "throttled"),
    "bedrock": ("converse", aws_frame("throttlingException", {"message": "Wait"}, "exception"), 200, "throttled"),
    "ollama": ("ollama", lines({"response": "a"}, {"error": "no memory"}), 200, "exception"),
}


@pytest.mark.parametrize(("api", "body", "status", "fault"), FAILURES.values(), ids=FAILURES)
def test_each_servers_errors(api, body, status, fault):
    reply = read(api, body, status)
    assert (reply.is_whole, classify_error("", reply.error).fault) == (False, fault)


def test_bedrock_names_its_error_in_a_header():
    reply = read("converse", {"message": "Oh"}, 424, {"x-amzn-errortype": "ModelErrorException:http://a.example/"})
    assert classify_error("", reply.error).fault == "unavailable"


USAGE = {"prompt_tokens": 1000, "completion_tokens": 550}
METRICS = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 1000, "outputTokenCount": 550}}
HEADERS = {"x-amzn-bedrock-input-token-count": "1000", "x-amzn-bedrock-output-token-count": "550"}
GEMINI = {"usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 50, "thoughtsTokenCount": 500}}
OLLAMA = {"done": True, "prompt_eval_count": 1000, "eval_count": 550}
NOVA = {"usage": {"inputTokens": 100, "cacheReadInputTokenCount": 900, "outputTokens": 550}}
AS_STREAM = {"url": "/invoke-with-response-stream"}
WHOLE = {
    "without DONE": ("chat", events(HI, delta("stop") | {"usage": USAGE}), STREAM),
    "without a reason": ("chat", events(HI | {"usage": USAGE}) + DONE, STREAM),
    "with comments": ("chat", b": PROCESSING\r\n\r\n" + sse(HI | {"usage": USAGE}, end="\r\n") + DONE, STREAM),
    "azure's filters": ("chat", events({"choices": [], "model": ""}, HI | {"usage": USAGE}) + DONE, STREAM),
    "groq": ("chat", events(delta("stop") | {"x_groq": {"usage": USAGE}}) + DONE, STREAM),
    "completions": ("completions", {"choices": [{"text": "Hi"}], "usage": USAGE}, {}),
    "streamed completions": ("completions", events({"choices": [{"text": "Hi"}], "usage": USAGE}) + DONE, STREAM),
    "gemini's array": ("gemini", [candidate({"text": "Hi"}), candidate(finishReason="STOP") | GEMINI], {}),
    "gemini without a reason": ("gemini", candidate({"text": "Hi"}) | GEMINI, {"url": PATH_OF["gemini"]}),
    "ollama": ("ollama", {"message": {"content": "Hi"}} | OLLAMA, {}),
    "ollama's lines": ("ollama", lines({"response": "Hi", "done": False}, OLLAMA), {}),
    "llama": ("invoke", {"generation": "Hi", "prompt_token_count": 1000, "generation_token_count": 550}, {}),
    "titan": ("invoke", {"inputTextTokenCount": 1000, "results": [{"outputText": "Hi"}]}, {"headers": HEADERS}),
    "mistral's chunks": ("invoke", chunks({"outputs": [{"text": "Hi"}]}, {"outputs": []} | METRICS), AS_STREAM),
    "nova": ("invoke", {"output": {"message": {"content": []}}} | NOVA, {}),
    "nova's chunks": ("invoke", chunks({"messageStart": {}}, {"messageStop": {"a": 1}}, {"metadata": NOVA}), AS_STREAM),
}


@pytest.mark.parametrize(("api", "body", "more"), WHOLE.values(), ids=WHOLE)
def test_other_servers_replies(api, body, more):
    reply = read(api, body, **more)
    assert (reply.is_whole, reply.tokens[:2], reply.unread) == (True, (1000, 550), None)


def test_a_blocked_prompt_is_an_answer():
    usage = {"promptTokenCount": 7, "totalTokenCount": 7}
    reply = read("gemini", {"promptFeedback": {"blockReason": "SAFETY"}, "usageMetadata": usage})
    assert (reply.is_whole, reply.tokens) == (True, Tokens(7, 0))


NOT_WHOLE = {
    "queued": ("responses", {"status": "queued", "output": []}, {}),
    "cancelled": ("responses", {"status": "cancelled", "output": []}, {}),
    "one choice of two": ("chat", events(delta("stop"), delta(index=1)), STREAM | {"n": 2}),
    "a damaged event": ("chat", events(HI) + b"data: {\n\n" + events(delta("stop")) + DONE, STREAM),
    "no choice": ("chat", DONE, STREAM),
    "a redirect": ("chat", {"choices": [{"message": {"content": "Hi"}}]}, {"status": 307}),
    "a page": ("anthropic", b"<html>Sign in</html>", {}),
    "another service": ("anthropic", {"id": "m1", "content": "Hi"}, {}),
    "a picture": ("invoke", {"images": ["AAAA"]}, {}),
    "without metrics": ("invoke", chunks({"choices": [{"text": "Hi"}]}), AS_STREAM),
    "ollama": ("ollama", lines({"response": "Hi", "done": False}), {}),
    "no vectors": ("embeddings", {"data": []}, {}),
}


@pytest.mark.parametrize(("api", "body", "more"), NOT_WHOLE.values(), ids=NOT_WHOLE)
def test_what_has_not_ended_or_is_not_understood(api, body, more):
    assert not read(api, body, **more).is_whole


EMBEDDINGS = {
    "openai": {"data": [{"embedding": "AAAA"}], "usage": {"prompt_tokens": 8, "total_tokens": 8}},
    "voyage": {"data": [{"embedding": [0.1]}], "usage": {"total_tokens": 8}},
    "gemini": {"embedding": {"values": [0.1]}, "usageMetadata": {"promptTokenCount": 8}},
    "vertex": {"predictions": [{"embeddings": {"values": [0.1], "statistics": {"token_count": 4}}}] * 2},
    "titan": {"embedding": [0.1], "inputTextTokenCount": 8},
    "cohere": {"embeddings": {"float": [[0.1]]}, "meta": {"billed_units": {"input_tokens": 8}}},
    "ollama": {"embeddings": [[0.1]], "prompt_eval_count": 8},
}


@pytest.mark.parametrize("body", EMBEDDINGS.values(), ids=EMBEDDINGS)
def test_embeddings(body):
    assert read("embeddings", body) == (True, None, None, Tokens(8, 0), (), None)


def piece(arguments, name=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def partial(path, **value):
    return candidate({"functionCall": {"partialArgs": [{"jsonPath": path, **value}]}})


A1, A2 = ("a", {"n": 1}), ("a", {"n": 2})
SEARCH = {"type": "web_search_call", "id": "ws", "status": "completed", "action": {"query": "x"}}
TOOL_CALLS = {
    "interleaved": (
        "chat",
        events(piece('{"n"', "a", index=0), piece('{"n": 2}', "a", index=1), piece(": 1}", index=0)),
        [A1, A2],
    ),
    "one index": ("chat", events(piece('{"n": 1}', "a", id="x"), piece('{"n": 2}', "a", id="y")), [A1, A2]),
    "no id or index": ("chat", events(piece('{"n": 1}', "a", id=""), piece('{"n": 2}', "a", id="")), [A1, A2]),
    "the name again": ("chat", events(piece('{"n"', "a", index=0), piece(": 1}", "a", index=0)), [A1]),
    "a function": ("chat", events(delta(function_call={"name": "a", "arguments": '{"n": 1}'})), [A1]),
    "ollama": ("ollama", {"message": {"tool_calls": [{"function": {"name": "a", "arguments": {"n": 1}}}]}}, [A1]),
    "hosted": (
        "responses",
        {"output": [{"type": "reasoning"}, SEARCH, {"type": "file_search_call", "queries": ["y"]}]},
        [("web_search", {"query": "x"}), ("file_search", {"queries": ["y"]})],
    ),
    "only in events": (
        "responses",
        events({"type": "response.output_item.done", "item": SEARCH}, {"response": {"output": []}}),
        [("web_search", {"query": "x"})],
    ),
    "withdrawn": (
        "anthropic",
        events(
            {"type": "message_start", "message": {}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "name": "a"}},
            {"type": "content_block_stop", "index": 0, "incomplete": True},
        ),
        [],
    ),
    "grounded": (
        "gemini",
        candidate({"text": "Hi"}, groundingMetadata={"webSearchQueries": ["x"]}),
        [("google_search", {"queries": ["x"]})],
    ),
    "gemini's own": (
        "gemini",
        candidate({"toolCall": {"toolType": "URL_CONTEXT", "id": "1"}}, {"toolResponse": {"id": "1"}}),
        [("url_context", {})],
    ),
    "value by value": (
        "gemini",
        events(
            candidate({"functionCall": {"name": "a", "willContinue": True}}),
            partial("$.to[0].city", stringValue="Os"),
            partial("$.to[0].city", stringValue="lo"),
            partial("$.n", numberValue=0),
            candidate({"functionCall": {}}),
        ),
        [("a", {"to": [{"city": "Oslo"}], "n": 0})],
    ),
}


@pytest.mark.parametrize(("api", "body", "expected"), TOOL_CALLS.values(), ids=TOOL_CALLS)
def test_tool_calls(api, body, expected):
    reply = read(api, body)
    assert (calls(reply), reply.unread) == (expected, None)


@pytest.mark.parametrize("name", [name for name in ASKS if name not in ("converse stream", "invoke stream")])
def test_no_shape_of_a_reply_raises(ask, name):
    request, _, _, body = ask(name, ANSWER)
    texts = [line[6:] for line in body.split(b"\n") if line.startswith(b"data: {")] or [body]
    frames, rng = [json.loads(text) for text in texts], random.Random(name)
    for _ in range(150):
        odd = altered(altered(frames, rng), rng)
        api = rng.choice([request.api] * 5 + ["invoke", "ollama", "embeddings"])
        reply = read(api, events(*odd) if isinstance(odd, list) else odd, rng.choice([200, 200, 200, 500]))
        assert not (reply.is_whole and reply.error)
