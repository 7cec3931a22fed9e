import base64
import copy
import json
import random
import re
from urllib.parse import urlsplit

import pytest

from evalveto.traces.model.requests import PATHS, parts, read_request

ORIGIN = "https://models.example"
HI = [{"role": "user", "content": "Hi"}]
CONTENTS = {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}
CLAUDE = {"anthropic_version": "v", "max_tokens": 9, "messages": HI}
VERTEX = "/v1/projects/p/locations/l/publishers/x/models"
PATH_OF = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "gemini": "/v1/models/m:generateContent",
    "converse": "/model/m/converse",
}
BODY_OF = {
    "chat": {"model": "m", "messages": HI},
    "responses": {"model": "m", "input": "Hi"},
    "anthropic": {"model": "m", "max_tokens": 9, "messages": HI},
    "gemini": CONTENTS,
    "converse": {"messages": [{"role": "user", "content": [{"text": "Hi"}]}]},
}


def read(path, body, origin=ORIGIN):
    return read_request(origin + path, body if isinstance(body, bytes) else json.dumps(body).encode())


def request(api, **fields):
    return read(PATH_OF[api], BODY_OF[api] | fields)


MODELS = [
    *((PATH_OF[api], BODY_OF[api], api, "m") for api in PATH_OF),
    ("/v1/chat/completions/", {"messages": HI}, "chat", None),
    ("/openai/deployments/d/chat/completions?api-version=1", {"messages": HI}, "chat", "d"),
    ("/openai/deployments/d/embeddings?api-version=1", {"input": "Hi"}, "embeddings", "d"),
    ("/v1/completions", {"model": "m", "prompt": "Hi"}, "completions", "m"),
    ("/responses", {"prompt": {"id": "pmpt_1"}}, "responses", None),
    ("/messages?beta=true", BODY_OF["anthropic"], "anthropic", "m"),
    (f"{VERTEX}/claude@1:rawPredict", CLAUDE, "anthropic", "claude@1"),
    (f"{VERTEX}/claude%401%3AstreamRawPredict", CLAUDE, "anthropic", "claude@1"),
    (f"{VERTEX}/mistral:rawPredict", BODY_OF["chat"], "chat", "m"),
    (f"{VERTEX}/m:streamGenerateContent?alt=sse", CONTENTS, "gemini", "m"),
    (f"{VERTEX}/text-embedding-005:predict", {"instances": []}, "embeddings", "text-embedding-005"),
    ("/v1beta/models/m:embedContent", {"content": {}}, "embeddings", "m"),
    ("/v1beta/models/m:batchEmbedContents", {"requests": []}, "embeddings", "m"),
    ("/model/arn%3Aaws%3A1%3Aprofile%2Fa.b/converse-stream", {"messages": HI}, "converse", "arn:aws:1:profile/a.b"),
    ("/model/anthropic.c-v1:0/invoke-with-response-stream", CLAUDE, "anthropic", "anthropic.c-v1:0"),
    ("/model/meta.llama/invoke", {"prompt": "Hi"}, "invoke", "meta.llama"),
    ("/model/arn%3Aaws%3A1%3Aprofile%2Fab/invoke", {"prompt": "Hi"}, "invoke", "arn:aws:1:profile/ab"),
    ("/model/amazon.titan-embed/invoke", {"inputText": "Hi"}, "embeddings", "amazon.titan-embed"),
    ("/api/chat", BODY_OF["chat"], "ollama", "m"),
    ("/api/generate", {"model": "m", "prompt": "Hi"}, "ollama", "m"),
    ("/api/embed", {"model": "m", "input": ["Hi"]}, "embeddings", "m"),
    ("/api/embeddings", {"model": "m", "prompt": "Hi"}, "embeddings", "m"),
]


@pytest.mark.parametrize(("path", "body", "api", "model"), MODELS, ids=[row[0] for row in MODELS])
def test_a_models_request_is_known(path, body, api, model):
    assert re.search(PATHS, urlsplit(path).path)
    assert read(path, body)[:4] == (api, ORIGIN + path, model, body)


OTHERS = {
    "sms": ("/v1/messages", {"messages": [{"to": "+1", "body": "Hi"}]}),
    "a stored chat": ("/chats/1/messages", {"model": "m", "messages": HI}),
    "an assistant's thread": ("/v1/threads/t/messages", HI[0]),
    "a survey": ("/surveys/1/responses", {"input": "Hi"}),
    "a lesson": ("/lessons/1/completions", {"prompt": "Hi"}),
    "a web app's chat": ("/api/chat", {"id": "c1", "model": "m", "messages": HI}),
    "a classifier": ("/model/churn/invoke", {"message": "Hi"}),
    "a picture": (f"{VERTEX}/imagen:predict", {"instances": []}),
    "counting": ("/v1/messages/count_tokens", BODY_OF["anthropic"]),
    "counting at vertex": (f"{VERTEX}/count-tokens:rawPredict", CLAUDE | {"model": "claude"}),
    "counting at gemini": ("/v1/models/m:countTokens", CONTENTS),
    "counting at openai": ("/v1/responses/input_tokens", BODY_OF["responses"]),
    "a batch": ("/v1/messages/batches", {"requests": []}),
    "a file": ("/v1/files", BODY_OF["chat"]),
    "only the query": ("/go?to=/v1/chat/completions", BODY_OF["chat"]),
    "a form": ("/v1/messages", b"To=1&Body=Hi"),
    "bytes": ("/v1/chat/completions", b'{"messages": [], "a": "\xff"}'),
    "a list": ("/v1/chat/completions", []),
    "too deep": ("/v1/chat/completions", b'{"messages": [], "a": ' + b"[" * 500 + b"]" * 500 + b"}"),
    "far too deep": ("/v1/chat/completions", b"[" * 100_000),
}


@pytest.mark.parametrize(("path", "body"), OTHERS.values(), ids=OTHERS)
def test_other_traffic_is_not(path, body):
    assert read(path, body) is None


@pytest.mark.parametrize(
    ("api", "fields", "is_kept"),
    [
        ("responses", {"user": "u", "prompt_cache_key": "k", "safety_identifier": "s", "metadata": {"a": "1"}}, False),
        ("anthropic", {"metadata": {"user_id": "u"}}, False),
        ("gemini", {"labels": {"a": "1"}}, False),
        ("converse", {"requestMetadata": {"a": "1"}}, False),
        ("chat", {"user": 7, "safety_identifier": "s" * 65, "metadata": {"a": 1}, "store": False}, True),
        ("anthropic", {"user": "u", "metadata": {"run": "1"}}, True),
    ],
    ids=str,
)
def test_a_label_is_left_out_unless_the_provider_would_refuse_it(api, fields, is_kept):
    assert request(api, **fields).body == BODY_OF[api] | (fields if is_kept else {})


@pytest.mark.parametrize("store", [True, False])
def test_openai_takes_a_chats_metadata_only_if_it_stores_the_chat(store):
    body = BODY_OF["chat"] | {"metadata": {"a": "1"}, "store": store}
    assert ("metadata" not in read(PATH_OF["chat"], body, "https://api.openai.com").body) == store


def said(*blocks):
    return [{"role": "user", "content": list(blocks)}]


@pytest.mark.parametrize(
    ("api", "fields", "state"),
    [
        ("responses", {"conversation": "conv_1"}, "writes"),
        ("responses", {"background": True}, "writes"),
        ("responses", {"previous_response_id": "resp_1"}, "reads"),
        ("responses", {"prompt": {"id": "pmpt_1"}}, "reads"),
        ("responses", {"input": [{"type": "item_reference", "id": "msg_1"}]}, "reads"),
        ("responses", {"input": said({"type": "input_file", "file_id": "file-1"})}, "reads"),
        ("responses", {"tools": [{"type": "file_search"}]}, "reads"),
        ("responses", {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}, "reads"),
        ("responses", {"previous_response_id": None, "background": False, "store": True, "tools": []}, "none"),
        ("responses", {"tools": [{"type": "function", "parameters": {"properties": {"file_id": {}}}}]}, "none"),
        ("responses", {"input": 'What is {"file_id": "x"}?'}, "none"),
        ("chat", {"web_search_options": {}}, "reads"),
        ("chat", {"model": "openai/gpt-4o:online"}, "reads"),
        ("chat", {"messages": said({"type": "image_url", "image_url": {"url": "https://a.example/b"}})}, "reads"),
        ("chat", {"messages": said({"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}})}, "none"),
        ("anthropic", {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "reads"),
        ("anthropic", {"thread": {"type": "continue", "previous_message_id": "msg_1"}}, "reads"),
        ("anthropic", {"tools": [{"name": "refund"}, {"type": "bash_20250124", "name": "bash"}]}, "none"),
        ("gemini", {"cachedContent": "cachedContents/1"}, "reads"),
        ("gemini", {"tools": [{"functionDeclarations": [{"name": "refund"}], "googleSearch": {}}]}, "reads"),
        ("gemini", {"tools": [{"functionDeclarations": [{"name": "refund"}]}]}, "none"),
        ("converse", {"toolConfig": {"tools": [{"systemTool": {"name": "nova_grounding"}}]}}, "reads"),
        ("converse", {"toolConfig": {"tools": [{"toolSpec": {"name": "refund"}}, {"cachePoint": {}}]}}, "none"),
    ],
    ids=str,
)
def test_what_a_request_has_to_do_with_the_providers_state(api, fields, state):
    assert request(api, **fields).state == state


PNG = base64.b64encode(bytes(300)).decode()
PNG_URL = f"data:image/png;base64,{PNG}"
REFUND = {"name": "refund", "description": 'Pay "it" back.'}
RICH = {
    "chat": {
        "temperature": 0.5,
        "tools": [{"type": "function", "function": REFUND}],
        "messages": [
            {"role": "developer", "content": "Be brief."},
            *said({"type": "text", "text": "Hi"}, {"type": "image_url", "image_url": {"url": PNG_URL}}),
            {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": {"name": "refund"}}]},
            {"role": "tool", "tool_call_id": "1", "content": "paid"},
        ],
    },
    "responses": {
        "temperature": 0.5,
        "tools": [{"type": "function", **REFUND}],
        "instructions": "Be brief.",
        "input": [
            *said({"type": "input_text", "text": "Hi"}, {"type": "input_image", "image_url": PNG_URL}),
            {"type": "function_call", "call_id": "1", "name": "refund"},
            {"type": "function_call_output", "call_id": "1", "output": "paid"},
        ],
    },
    "anthropic": {
        "temperature": 0.5,
        "tools": [REFUND],
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "messages": [
            *said(
                {"type": "text", "text": "Hi"}, {"type": "image", "source": {"media_type": "image/png", "data": PNG}}
            ),
            {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "refund"}]},
            *said({"type": "tool_result", "tool_use_id": "1", "content": "paid"}),
        ],
    },
    "gemini": {
        "generationConfig": {"temperature": 0.5},
        "tools": [{"functionDeclarations": [REFUND]}],
        "systemInstruction": {"role": "user", "parts": [{"text": "Be brief."}]},
        "contents": [
            {"parts": [{"text": "Hi"}, {"inlineData": {"mimeType": "image/png", "data": PNG}}]},
            {"role": "model", "parts": [{"functionCall": {"name": "refund"}}]},
            {"role": "user", "parts": [{"functionResponse": {"response": {"result": "paid"}}}]},
        ],
    },
    "converse": {
        "inferenceConfig": {"temperature": 0.5},
        "toolConfig": {"tools": [{"toolSpec": REFUND}]},
        "system": [{"text": "Be brief."}],
        "messages": [
            *said({"text": "Hi"}, {"image": {"format": "png", "source": {"bytes": PNG}}}),
            {"role": "assistant", "content": [{"toolUse": {"name": "refund"}}]},
            *said({"toolResult": {"content": [{"text": "paid"}]}}),
        ],
    },
}


@pytest.mark.parametrize("api", RICH)
def test_every_api_has_the_same_places(api):
    found = parts(sent := request(api, **RICH[api]))
    assert sent.body == BODY_OF[api] | RICH[api]
    for part in [
        ("model", "model", "m"),
        ("setting", "temperature", "0.5"),
        ("system", "system prompt", "Be brief."),
        ("message", "user message", "Hi"),
    ]:
        assert (*part, False) in found
    for place, text in [
        ("tool refund", 'Pay "it" back.\n'),
        ("user message", "png, 300 bytes, "),
        ("tool call", "refund"),
        ("tool result", "paid"),
    ]:
        assert any(part.place == place and text in part.text for part in found), place
    assert PNG not in str(found)


def altered(value, rng):
    if isinstance(value, dict | list) and value and rng.random() < 0.8:
        value = copy.copy(value)
        at = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[at] = altered(value[at], rng)
        return value
    others = [None, "", [], {}, 1, "1", True, [value], {"type": "text", "text": value}, json.dumps(value)]
    if isinstance(value, dict):
        others += [dict(reversed(value.items())), dict(list(value.items())[1:]), value | {"new": None}]
    if isinstance(value, list | str):
        others += [value[::-1], value[1:], value * 2]
    return rng.choice(others)


@pytest.mark.parametrize("api", RICH)
def test_bodies_that_differ_have_different_parts(api):
    rng, bodies = random.Random(api), {}
    for _ in range(500):
        body = altered(altered(BODY_OF[api] | RICH[api], rng), rng)
        if sent := read(PATH_OF[api], body):
            written = json.dumps(sorted(sent.body.items()))
            assert bodies.setdefault(tuple(parts(sent)), written) == written
    assert len(bodies) > 100


def test_a_changed_text_leaves_the_other_parts_alone():
    before, after = (parts(request("anthropic", system=text)) for text in ("Be brief.", "Be kind."))
    assert set(before) ^ set(after) == {("system", "system prompt", text, False) for text in ("Be brief.", "Be kind.")}


def test_the_id_of_a_tool_s_result_is_no_second_result():
    body = {"messages": [{"role": "tool", "tool_call_id": "c1", "content": "Due on Friday"}]}
    request = read_request("http://127.0.0.1/v1/chat/completions", json.dumps(body).encode())
    assert [part.text for part in parts(request) if part.place == "tool result" and not part.is_aside] == [
        "Due on Friday"
    ]
