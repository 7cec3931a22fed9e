import json
import random

import pytest

from evalveto.traces.model.replies import read_reply
from evalveto.traces.model.requests import read_request
from evalveto.traces.model.steps import tool_steps
from evalveto.traces.recording import Unreadable
from tests.support.project import public_data
from tests.support.providers.exchange import sse
from tests.traces.model.test_requests import RICH, altered, request

USER = {"role": "user", "content": "Hi"}
DONE = {"role": "assistant", "content": "Done"}


def exchange(url, sent, got, status=200):
    asked = read_request(url, json.dumps(sent).encode())
    return asked, read_reply(asked, status, {}, got if isinstance(got, bytes) else json.dumps(got).encode())


def chat(history, message=DONE, status=200):
    got = message if isinstance(message, bytes) else {"choices": [{"message": message}]}
    return exchange("http://m.example/chat/completions", {"messages": [USER, *history]}, got, status)


def asks(*calls):
    """Each is an id, a name and a number."""
    listed = [{"id": id_, "function": {"name": name, "arguments": f'{{"n": {n}}}'}} for id_, name, n in calls]
    return {"role": "assistant", "tool_calls": listed}


def result(call_id, text):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def loop(*turns, history=()):
    """Each turn is a reply's message, and the results that the app sends back."""
    history, exchanges = list(history), []
    for message, *results in turns:
        exchanges.append(chat(history, message))
        history += [message, *results]
    return [*exchanges, chat(history)]


def told(exchanges):
    return [(step.name, step.arguments.get("n"), step.result or step.error) for step in tool_steps(exchanges)]


A, OLD = asks(("1", "a", 1)), [asks(("1", "a", 1)), result("1", "old")]
CUT = sse({"choices": [{"delta": asks(("0", "a", 1))}]})
RUNS = {
    "no tools": (loop(), []),
    "results out of order": (
        loop((asks(("1", "a", 1), ("2", "a", 2)), result("2", "y"), result("1", "x"))),
        [("a", 1, "x"), ("a", 2, "y")],
    ),
    "no ids": (
        loop((asks(("", "a", 1), ("", "a", 1)), result("", "x"), result("", "y"))),
        [("a", 1, "x"), ("a", 1, "y")],
    ),
    "one id for all": (
        loop((A, result("1", "x")), (A, result("1", "x")), (A, result("1", "y"))),
        [("a", 1, "x"), ("a", 1, "x"), ("a", 1, "y")],
    ),
    "an earlier turn": (loop((A, result("1", "new")), history=OLD), [("a", 1, "new")]),
    "only the earlier turn again": ([chat(OLD, A), chat([*OLD, USER])], [("a", 1, None)]),
    "a trimmed history": ([chat(OLD, A), chat([A, result("1", "new")])], [("a", 1, "new")]),
    "a new id and arguments": ([chat([], A), chat([asks(("mine", "a", 5)), result("mine", "x")])], [("a", 1, "x")]),
    "an agent inside a tool": (
        [chat([], A), *loop((asks(("2", "b", 2)), result("2", "y"))), chat([A, result("1", "x")])],
        [("a", 1, "x"), ("b", 2, "y")],
    ),
    "a discarded reply": (
        [chat([], A), *loop((asks(("2", "a", 1)), result("2", "x")), (DONE, USER))],
        [("a", 1, None), ("a", 1, "x")],
    ),
    "two at once": (
        [chat([], A), chat([], A), chat([A, result("1", "x")]), chat([A, result("1", "x")])],
        [("a", 1, "x"), ("a", 1, "x")],
    ),
    "a result in a refused request": ([chat([], A), chat([A, result("1", "x")], b"", 429)], [("a", 1, "x")]),
    "cut off and retried": ([chat([], CUT), *loop((A, result("1", "x")))], [("a", 1, "x")]),
    "read no further than the call": ([chat([], CUT)], [("a", 1, None)]),
    "an answer as a call": (loop((asks(("1", "final_result_Order", 1)),)), []),
}


@pytest.mark.parametrize(("exchanges", "expected"), RUNS.values(), ids=RUNS)
def test_each_call_finds_its_result(exchanges, expected):
    assert told(exchanges) == expected
    assert all(step.result is None for _, reply in exchanges for _, step in reply.tool_calls)  # replies are shared


@pytest.mark.parametrize(
    "text",
    ["Error: no", '{"error": "no"}', "An error occurred while running the tool.", "Fix the errors and try again."],
)
def test_a_failure_is_an_error(text):
    [step] = tool_steps(loop((A, result("1", text))))
    assert (step.error, step.result) == ("no" if text.startswith("{") else text, None)


@pytest.mark.parametrize("kept", [{"previous_response_id": "r"}, {"input": [{"type": "item_reference", "id": "fc"}]}])
def test_the_provider_may_keep_the_calls(kept):
    calls = [{"type": "function_call", "call_id": f"c{n}", "name": "a", "arguments": f'{{"n": {n}}}'} for n in (1, 2)]
    results = [{"type": "function_call_output", "call_id": f"c{n}", "output": f"r{n}"} for n in (2, 1)]
    url = "http://m.example/responses"
    first = exchange(url, {"model": "m", "input": "Hi"}, {"output": calls})
    second = exchange(url, kept | {"model": "m", "input": kept.get("input", []) + results}, {"output": []})
    assert told([first, second]) == [("a", 1, "r1"), ("a", 2, "r2")]


@pytest.mark.parametrize("api", RICH)
def test_no_history_adds_a_call_or_loses_one(api):
    rng, first, key = random.Random(api), chat([], asks(("1", "refund", 1))), list(RICH[api])[-1]
    for _ in range(300):
        if later := request(api, **{key: altered(altered(RICH[api][key], rng), rng)}):
            assert [step.name for step in tool_steps([first, (later, chat([])[1])])] == ["refund"]


def test_a_hosted_tools_result_is_in_the_reply():
    content = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"n": 1}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"title": "x"}]},
    ]
    sent = {"model": "m", "max_tokens": 9, "messages": [USER]}
    assert told([exchange("http://m.example/messages", sent, {"content": content})]) == [
        ("web_search", 1, [{"title": "x"}])
    ]


@pytest.mark.parametrize(
    "message",
    [
        {"content": "Action: refund\nAction Input: 7"},
        {"content": '<tool_call>{"name": "refund", "arguments": {}}</tool_call>'},
        {"content": "Done", "executed_tools": [{"type": "search"}]},
        {"tool_calls": [{"function": {"arguments": "{}"}}]},
        b"\x1f\x8b",
    ],
    ids=str,
)
def test_a_call_that_cannot_be_read_is_not_taken_for_none(message):
    with pytest.raises(Unreadable):
        tool_steps([chat([], message)])


@pytest.mark.parametrize(
    ("name", "tokens", "expected"),
    [
        ("openai__openai_tool_output", (89, 36), ["Mexico"]),
        ("anthropic__anthropic_tool_output", (497, 56), ["Mexico"]),
        ("openai__compatible_api_with_tool_calls_without_id", (66, 34), ["Noon"]),
        ("anthropic__multiple_parallel_tool_calls", (771, 77), ["alice ", "bob is", "charli", "daisy "]),
        ("openai_responses__openai_responses_model_retry", (335, 44), ["None", "{'lat'"]),
    ],
)
def test_recorded_conversations(name, tokens, expected):
    recorded = json.loads(public_data(f"provider-exchanges/{name}.json").read_bytes())
    exchanges = [exchange(each["uri"], each["request"], each["response"]) for each in recorded]
    assert all(reply.is_whole for _, reply in exchanges)
    assert exchanges[-1][1].tokens[:2] == tokens
    assert [str(step.result)[:6] for step in tool_steps(exchanges)] == expected
