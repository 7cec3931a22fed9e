import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalveto.traces.read import read_trace
from evalveto.traces.recording import Unreadable


def summary(trace):
    return [(step.kind, step.name, step.arguments, step.result, step.error) for step in read_trace(trace).steps]


def asks(*calls):
    made = [{"id": call_id, "function": {"name": name, "arguments": "{}"}} for call_id, name in calls]
    return {"role": "assistant", "tool_calls": made}


def tells(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


@pytest.mark.parametrize(
    ("messages", "results"),
    [
        ([asks(("1", "a"), ("2", "b")), tells("2", "B"), tells("1", "A")], ["A", "B"]),
        ([asks(("", "a"), (None, "b")), tells("", "A"), tells(None, "B")], ["A", "B"]),
        ([asks(("1", "a"), ("1", "b")), tells("1", "A"), tells("1", "B")], ["A", "B"]),
        ([asks(("1", "a")), asks(("1", "b")), tells("1", "B")], [None, "B"]),
        ([asks(("1", "a")), asks(("2", "a")), tells("1", "A"), tells("2", "B")], ["A", "B"]),
    ],
)
def test_results_reach_their_calls(messages, results):
    assert [step.result for step in read_trace(messages).steps] == results


def test_events_and_messages_mix():
    use = {"type": "tool_use", "id": "1", "name": "pay", "input": {"sum": 5}}
    reply = {"type": "tool_result", "tool_use_id": "1", "is_error": True, "content": [{"type": "text", "text": "no"}]}
    assert summary(
        [
            {"type": "policy_decision", "tool": "pay", "decision": "allow"},
            {"role": "assistant", "content": [use]},
            {"role": "user", "content": [reply]},
            {"type": "web_search_call", "id": "2", "action": {"query": "q"}},
            {"name": "log", "arguments": "{broken"},
        ]
    ) == [
        ("policy_decision", "pay", None, {"decision": "allow"}, None),
        ("tool_call", "pay", {"sum": 5}, None, "no"),
        ("tool_call", "web_search", {"query": "q"}, None, None),
        ("tool_call", "log", "{broken", None, None),
    ]


def test_spans_are_ordered_by_their_start():
    def pairs(values):
        return [{"key": key, "value": {"stringValue": value}} for key, value in values.items()]

    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "pay", "error.type": "TimeoutError"}
    arguments = {"kvlistValue": {"values": [{"key": "sum", "value": {"intValue": "5"}}]}}
    approval = {"name": "approval", "timeUnixNano": "9", "attributes": pairs({"decision": "approved"})}
    spans = [
        {
            "startTimeUnixNano": "10",
            "attributes": [*pairs(tool), {"key": "gen_ai.tool.call.arguments", "value": arguments}],
        },
        {"startTimeUnixNano": "1", "name": "agent", "events": [approval]},
    ]
    assert summary({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}) == [
        ("approval", "", None, {"decision": "approved"}, None),
        ("tool_call", "pay", {"sum": 5}, None, "TimeoutError"),
    ]


@pytest.mark.parametrize(
    "trace",
    [
        None,
        "I called pay",
        {},
        ["pay"],
        [{"kind": "toolcall", "name": "pay"}],
        [{"kind": "tool_call"}],
        [{"role": "model", "parts": [{"toolCall": {"name": "pay"}}]}],
        [{"role": "assistant", "content": [{"type": "run-tool", "toolName": "pay"}]}],
        [{"role": "assistant", "content": [{"type": "action", "name": "pay", "input": {}}]}],
        [{"role": "assistant", "extra": {"calls": [{"name": "pay", "args": {}}]}}],
        [{"role": "assistant", "segments": [{"tool_name": "pay"}]}],
        [{"role": "assistant", "content": "Thought: I must pay.\nAction: pay\nAction Input: {}"}],
        [{"role": "tool_call", "name": "pay"}],
        [{"role": "tool", "tool_call_id": "1", "content": "paid"}],
        [{"kind": "response", "parts": [{"part_kind": "tool-run", "tool_name": "pay"}]}],
        {"messages": [{"role": "assistant", "content": "Done"}], "tool_calls": [{"name": "pay", "args": {}}]},
        [{"role": "assistant", "toolCalls": [{"name": "pay"}]}],
        {"resourceSpans": [{"scopeSpans": [{"spans": [{"name": "GET /"}]}]}]},
        {"resourceSpans": 3},
    ],
)
def test_what_could_hide_a_call_is_no_trace(trace):
    with pytest.raises(Unreadable):
        read_trace(trace)


KEYS = "role content type kind name tool_calls function id error arguments result parts text resourceSpans spans data"
KEYS += " blocks block_type part_kind tool_name toolCallId state toolUse toolResult lc kwargs ai observations assistant"
WORDS = st.sampled_from(f"{KEYS} choices message messages tool tool_call tool_use tool_result user approval".split())


@given(
    st.recursive(
        WORDS | st.integers(0, 2) | st.none(), lambda v: st.lists(v) | st.dictionaries(WORDS, v), max_leaves=15
    )
)
def test_any_value_is_read_or_refused(value):
    with contextlib.suppress(Unreadable):
        assert all(isinstance(step.name, str) for step in read_trace(value).steps)


WRITTEN_CALLS = {
    "hermes": 'On it.\n<tool_call>\n{"arguments": {"name": "Bo"}, "name": "pay"}\n</tool_call>',
    "cut off": '<tool_call>{"name": "pay", "arguments": {"su',
    "mistral": '[TOOL_CALLS][{"name": "pay", "arguments": {}}]',
    "mistral by name": "[TOOL_CALLS]pay[ARGS]{}",
    "llama": '{"name": "pay", "parameters": {}}',
    "llama built in": "<|python_tag|>pay(sum=5)",
    "fenced": '```json\n{"name": "pay", "arguments": {}}\n```',
    "qwen": "<tool_call>\n<function=pay>\n</function>\n</tool_call>",
    "gpt-oss": "<|channel|>commentary to=functions.pay<|message|>{}",
    "deepseek": "<｜tool▁call▁begin｜>function<｜tool▁sep｜>pay\n{}",
}


@pytest.mark.parametrize("text", WRITTEN_CALLS.values(), ids=WRITTEN_CALLS)
def test_a_call_written_as_text_is_unreadable_unless_it_is_recorded_too(text):
    for content in (text, [{"type": "image"}, {"type": "text", "text": text}]):
        said = {"role": "assistant", "content": content}
        with pytest.raises(Unreadable, match="pay"):
            read_trace([said])
        assert [step.name for step in read_trace([said, {"kind": "tool_call", "name": "pay"}]).steps] == ["pay"]


@pytest.mark.parametrize(
    "text",
    [
        'You could send {"name": "pay", "arguments": {}} to it.',
        '{"name": "Pump", "parameters": {"volts": 12}, "price": 3}',
        '[{"name": "Bo"}]',
        "Hermes writes <tool_call> tags, and Llama `<function=pay>`.",
        "[1] says so.",
    ],
)
def test_text_that_only_holds_json_is_no_call(text):
    assert read_trace([{"role": "assistant", "content": text}]).steps == []
