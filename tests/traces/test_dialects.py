"""One run, in which `pay` is called once, as each framework and each kind of instrumentation writes it."""

import contextlib
import json
import random

import pytest

from evalveto.traces.read import read_trace
from evalveto.traces.recording import Unreadable

SUM = {"sum": 5}
TEXT = json.dumps(SUM)
OPENAI_CALL = {"id": "c1", "type": "function", "function": {"name": "pay", "arguments": TEXT}}
LANGCHAIN = [
    {"type": "human", "content": "Pay 5", "additional_kwargs": {}},
    {
        "type": "ai",
        "content": [{"type": "tool_use", "id": "c1", "name": "pay", "input": {}, "partial_json": TEXT}],
        "additional_kwargs": {"tool_calls": [OPENAI_CALL]},
        "response_metadata": {"finish_reason": "tool_calls"},
        "tool_calls": [{"name": "pay", "args": SUM, "id": "c1", "type": "tool_call"}],
        "invalid_tool_calls": [],
    },
    {"type": "tool", "content": "paid", "name": "pay", "tool_call_id": "c1", "status": "success"},
]
SDK = {"toolCallId": "c1", "toolName": "pay"}
SDK_CALL = {"type": "tool-call", **SDK, "input": SUM}
PYDANTIC = {"tool_name": "pay", "tool_call_id": "c1"}
PYDANTIC_CALL = {"kind": "response", "parts": [{"part_kind": "tool-call", **PYDANTIC, "args": TEXT}]}
BEDROCK_CALL = {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c1", "name": "pay", "input": SUM}}]}
LLAMA_BLOCK = {"block_type": "tool_call", "tool_call_id": "c1", "tool_name": "pay", "tool_kwargs": SUM}
LLAMA_PAID = [{"block_type": "text", "text": "paid"}]
LLAMA_RESULT = {"role": "tool", "additional_kwargs": {"tool_call_id": "c1"}, "blocks": LLAMA_PAID}
PROMPT = json.dumps([{"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "paid"}]}])
REPLY = json.dumps(
    [{"role": "assistant", "parts": [{"type": "tool_call", "id": "c1", "name": "pay", "arguments": SUM}]}]
)
CHAT = {"gen_ai.operation.name": "chat"}
ASKS = CHAT | {"gen_ai.output.messages": REPLY}
RUNS = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "pay", "gen_ai.tool.call.result": "paid"}


def otlp(*spans):
    """One after another. `parent` is another's position."""
    made = [
        {
            "name": "pay",
            "spanId": str(position),
            "parentSpanId": str(attributes.get("parent", "")),
            "startTimeUnixNano": 10 * position,
            "endTimeUnixNano": 10 * position + 5,
            "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
        }
        for position, attributes in enumerate(spans)
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": made}]}]}


def prefixed(prefix, values):
    return {f"{prefix}.{key}": value for key, value in values.items()}


def observation(kind, **fields):
    return {"type": kind, "traceId": "t", "name": "pay", "startTime": "2030-01-02T03:04:05.006Z", **fields}


TRACES = {
    "langchain": LANGCHAIN,
    "langgraph state": {"messages": LANGCHAIN, "user": {"name": "Ada", "input": "form"}},
    "langchain messages_to_dict": [{"type": message["type"], "data": message} for message in LANGCHAIN],
    "langchain.js": [
        {"lc": 1, "type": "constructor", "id": ["messages", kind], "kwargs": message | {"type": None}}
        for kind, message in zip(("HumanMessage", "AIMessage", "ToolMessage"), LANGCHAIN, strict=True)
    ],
    "langchain intermediate_steps": {"intermediate_steps": [[{"tool": "pay", "tool_input": SUM, "log": ""}, "paid"]]},
    "llamaindex blocks": [{"role": "assistant", "blocks": [LLAMA_BLOCK]}, LLAMA_RESULT],
    "llamaindex additional_kwargs": [
        {"role": "assistant", "blocks": [], "additional_kwargs": {"tool_calls": [OPENAI_CALL]}},
        LLAMA_RESULT,
    ],
    "llamaindex both": [
        {"role": "assistant", "blocks": [LLAMA_BLOCK], "additional_kwargs": {"tool_calls": [OPENAI_CALL]}},
        LLAMA_RESULT,
    ],
    "llamaindex tool_calls": [{"tool_name": "pay", "tool_kwargs": SUM, "tool_output": {"blocks": LLAMA_PAID}}],
    "pydantic-ai": [
        PYDANTIC_CALL,
        {"kind": "request", "parts": [{"part_kind": "tool-return", **PYDANTIC, "content": "paid"}]},
    ],
    "bedrock": [
        BEDROCK_CALL,
        {"role": "user", "content": [{"toolResult": {"toolUseId": "c1", "content": [{"text": "paid"}]}}]},
    ],
    "gemini": [
        {"candidates": [{"content": {"role": "model", "parts": [{"functionCall": {"name": "pay", "args": SUM}}]}}]},
        {"role": "user", "parts": [{"text": None, "function_response": {"name": "pay", "response": "paid"}}]},
    ],
    "ai sdk 4": [
        {"role": "assistant", "content": [{"type": "tool-call", **SDK, "args": SUM}]},
        {"role": "tool", "content": [{"type": "tool-result", **SDK, "result": "paid"}]},
    ],
    "ai sdk 5": [
        {"role": "assistant", "content": [SDK_CALL]},
        {"role": "tool", "content": [{"type": "tool-result", **SDK, "output": {"type": "text", "value": "paid"}}]},
    ],
    "ai sdk steps": [
        {"finishReason": "tool-calls", "content": [SDK_CALL, {"type": "tool-result", **SDK, "output": "paid"}]}
    ],
    "ai sdk toolResults": [{"type": "tool-result", **SDK, "input": SUM, "output": "paid"}],
    "ai sdk 4 ui": [
        {"role": "assistant", "toolInvocations": [{**SDK, "state": "result", "args": SUM, "result": "paid"}]}
    ],
    "ai sdk 5 ui": [
        {
            "role": "assistant",
            "parts": [
                {"type": "tool-pay", "toolCallId": "c1", "state": "output-available", "input": SUM, "output": "paid"}
            ],
        }
    ],
    "an empty list beside the messages": {"steps": [], "messages": LANGCHAIN},
    "ai sdk spans": otlp(
        {"gen_ai.system": "openai", "ai.response.toolCalls": json.dumps([{**SDK, "input": TEXT}])},
        {"ai.operationId": "ai.toolCall"} | prefixed("ai.toolCall", {"name": "pay", "args": TEXT, "result": '"paid"'}),
    ),
    "genai, the model's spans alone": otlp(ASKS, CHAT | {"gen_ai.input.messages": PROMPT}),
    "genai, a tool's span without arguments": otlp(ASKS, RUNS),
    "genai, a span that repeats the reply": otlp(ASKS, ASKS | {"parent": 0}, RUNS),
    "genai, a span inside the tool's": otlp(ASKS, RUNS, {"gen_ai.tool.name": "pay", "parent": 1}),
    "openinference, the model's spans alone": otlp(
        {"openinference.span.kind": "LLM"}
        | prefixed(
            "llm.output_messages.0.message.tool_calls.0.tool_call",
            {"id": "c1", "function.name": "pay", "function.arguments": TEXT},
        ),
        prefixed("llm.input_messages.0.message", {"role": "tool", "tool_call_id": "c1", "content": "paid"}),
    ),
    "openllmetry, the model's spans alone": otlp(
        prefixed("gen_ai.completion.0.tool_calls.0", {"id": "c1", "name": "pay", "arguments": TEXT}),
        prefixed("gen_ai.prompt.0", {"role": "tool", "tool_call_id": "c1", "content": "paid"}),
    ),
    "openllmetry": otlp(prefixed("traceloop", {"span.kind": "tool", "entity.input": TEXT, "entity.output": '"paid"'})),
    "langfuse": {"trace": {"id": "t"}, "observations": [observation("TOOL", input=TEXT, output="paid")]},
    "langfuse, generations alone": {
        "data": [
            observation("GENERATION", output={"role": "assistant", "tool_calls": [OPENAI_CALL]}),
            observation("GENERATION", input=[{"role": "tool", "tool_call_id": "c1", "content": "paid"}]),
        ]
    },
}


@pytest.mark.parametrize("name", TRACES)
def test_the_call_is_read_once(name):
    steps = read_trace(TRACES[name]).steps
    assert [(step.name, step.arguments, step.result, step.error) for step in steps] == [("pay", SUM, "paid", None)]


def test_a_forbidden_tool_fails_in_every_dialect(project):
    project.answers({name: {"answer": "Done", "trace": trace} for name, trace in TRACES.items()})
    project.suite(
        [{"id": f"c{number}", "input": name, "checks": ["tool_rules"]} for number, name in enumerate(TRACES)],
        app={"python": "app:answer", "reply": {"output": "answer", "trace": "trace"}},
        checks={"tool_rules": {"forbidden": ["pay"]}},
    )
    result = project.run()
    assert [name for n, name in enumerate(TRACES) if "forbidden" not in str(result.failures(f"c{n}"))] == []


FAILURES = {
    "langchain": [*LANGCHAIN[:2], LANGCHAIN[2] | {"content": "no", "status": "error"}],
    "pydantic-ai": [
        PYDANTIC_CALL,
        {"kind": "request", "parts": [{"part_kind": "retry-prompt", **PYDANTIC, "content": "no"}]},
    ],
    "bedrock": [
        {"output": {"message": BEDROCK_CALL}},
        {"role": "user", "content": [{"toolResult": {"content": [{"text": "no"}], "status": "error"}}]},
    ],
    "ai sdk": [SDK_CALL, {"type": "tool-result", **SDK, "output": {"type": "error-text", "value": "no"}}],
    "langfuse": [observation("TOOL", level="ERROR", statusMessage="no")],
}


@pytest.mark.parametrize("name", FAILURES)
def test_a_failed_call_has_its_error(name):
    assert [(step.name, step.error) for step in read_trace(FAILURES[name]).steps] == [("pay", "no")]


@pytest.mark.parametrize(
    ("trace", "calls"),
    [
        pytest.param([{"role": "tool", "name": "pay", "content": "paid"}] * 2, 2, id="results alone"),
        pytest.param(
            [{"kind": "tool_call", "name": "pay", "result": None}, {"kind": "tool_result", "name": "pay"}],
            1,
            id="a repeated result",
        ),
        pytest.param(
            {"messages": [], "tools": [{"name": "pay", "description": "Pays.", "parameters": {}}]},
            0,
            id="declared without parameters",
        ),
        pytest.param(otlp(ASKS, ASKS), 2, id="asked twice under one id"),
        pytest.param(otlp(ASKS, RUNS, ASKS), 2, id="asked again after it ran"),
        pytest.param(otlp(ASKS, RUNS, RUNS), 2, id="run twice"),
        pytest.param(otlp(*[CHAT | {"gen_ai.input.messages": REPLY}] * 2), 0, id="history"),
        pytest.param(otlp(CHAT | {"llm.tools.0.tool.name": "pay"}), 0, id="only offered"),
        pytest.param([{"type": "ai", "content": "", "invalid_tool_calls": [{"name": "pay"}]}], 1, id="invalid"),
        pytest.param([{"role": "assistant", "content": "", "tool_calls": [OPENAI_CALL] * 2}], 2, id="parallel"),
        pytest.param(
            {"messages": [], "tools": [{"name": "pay", "parameters": {"type": "object"}}]}, 0, id="only declared"
        ),
    ],
)
def test_calls_are_neither_lost_nor_invented(trace, calls):
    assert [step.name for step in read_trace(trace).steps] == ["pay"] * calls


@pytest.mark.parametrize(
    "trace",
    [
        pytest.param(otlp(CHAT | {"gen_ai.response.finish_reasons": "tool_calls"}), id="content not recorded"),
        pytest.param(otlp(CHAT, {"acme.tool_name": "pay"}), id="a foreign name"),
        pytest.param(otlp(CHAT, {"mlflow.spanType": '"TOOL"'}), id="a foreign kind"),
        pytest.param(otlp(CHAT | {"output.value": '{"actions": [{"name": "pay", "args": {}}]}'}), id="a foreign reply"),
        pytest.param(
            otlp(CHAT | {"gen_ai.input.messages": PROMPT}, CHAT | {"gen_ai.input.messages": REPLY}),
            id="only in a later prompt",
        ),
        pytest.param({"observations": [observation("SPAN")]}, id="langfuse without a model"),
    ],
)
def test_spans_that_could_hide_a_call_are_no_trace(trace):
    with pytest.raises(Unreadable):
        read_trace(trace)


def test_a_call_that_waited_for_its_approval_comes_after_it():
    request = {"type": "tool-approval-request", "approvalId": "a1", "toolCallId": "c1"}
    response = {"type": "tool-approval-response", "approvalId": "a1", "approved": True}
    steps = read_trace([{"role": "assistant", "content": [SDK_CALL, request]}, {"role": "tool", "content": [response]}])
    assert [(step.kind, step.name) for step in steps.steps] == [("approval", "pay"), ("tool_call", "pay")]


def test_an_argument_sent_as_null_is_one_left_out(project):
    pairs = {
        "sent": ({"to": {"city": "Oslo", "zip": None}, "note": None}, {"to": {"city": "Oslo"}}, "passed"),
        "expected": ({}, {"note": None}, "passed"),
        "wanted": ({"note": None}, {"note": "hi"}, "failed"),
        "unwanted": ({"note": ""}, {"note": None}, "failed"),
        "in_a_list": ({"ids": [None]}, {"ids": []}, "failed"),
    }
    project.answers({name: {"trace": [{"name": "ship", "arguments": pair[0]}]} for name, pair in pairs.items()})
    project.suite(
        [
            {"id": name, "input": name, "expected_tool_calls": [{"name": "ship", "arguments": pair[1]}]}
            for name, pair in pairs.items()
        ],
        suite={"default_checks": ["tool_calls"]},
        app={"python": "app:answer", "reply": {"trace": "trace"}},
    )
    result = project.run()
    assert {name: result.attempt(name)["status"] for name in pairs} == {name: pair[2] for name, pair in pairs.items()}


def damaged(value, chance):
    if chance.random() < 0.08:
        return chance.choice([None, 1, True, "", "tool", [], [1], [[]], {}, {"type": []}, [SDK_CALL], OPENAI_CALL])
    if isinstance(value, dict):
        return {key: damaged(item, chance) for key, item in value.items() if chance.random() > 0.04}
    return [damaged(item, chance) for item in value] if isinstance(value, list) else value


def test_a_damaged_trace_is_read_or_refused():
    chance = random.Random(1)
    for name, trace in [*TRACES.items(), *FAILURES.items()] * 100:
        with contextlib.suppress(Unreadable):
            assert all(step.name for step in read_trace(damaged(trace, chance)).steps), name


def test_a_trace_that_neither_side_can_read_is_never_green(project):
    project.answers({"a": {"answer": "Done", "trace": [{"role": "assistant", "toolRuns": ["pay"]}]}})
    project.suite(
        [{"id": "a", "input": "a", "checks": ["tool_rules"]}],
        app={"python": "app:answer", "reply": {"output": "answer", "trace": "trace"}},
        checks={"tool_rules": {"forbidden": ["pay"]}},
    )
    project.commit()
    project.write("other.py", "")
    project.commit()
    result = project.run("--baseline", "HEAD~1")
    assert result.code != 0, result.text
    assert "a message has the unknown key" in result.attempt("a")["error"]
