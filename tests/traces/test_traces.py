"""Real recordings: tau-bench's runs, provider exchanges and OpenTelemetry exports."""

import csv
import json

import pytest

from evalveto.traces.read import read_trace
from tests.support.project import public_data


def load(name):
    return json.loads(public_data(name).read_bytes())


def test_pass_hat_k_equals_the_published_figures(project):
    with public_data("tau-bench/rewards.csv").open() as file:
        rows = list(csv.DictReader(file))
    rewards = {task: [row["reward"] for row in rows if row["task_id"] == task] for task in {r["task_id"] for r in rows}}
    project.write("app.py", f"LEFT = {rewards}\ndef answer(task):\n    return {{'reward': float(LEFT[task].pop())}}\n")
    cases = [{"id": task, "input": task, "expected": {"reward": 1}, "checks": ["expected_fields"]} for task in rewards]
    project.suite(cases, generation={"attempts_per_case": 4})
    metrics = project.run().report["candidate"]["metrics"]
    assert [round(metrics["pass_hat_k"][k], 3) for k in "1234"] == [0.420, 0.273, 0.220, 0.200]
    assert (metrics["total"], metrics["overall_pass_rate"]) == (50, pytest.approx(0.42))


def test_exact_matching_of_the_writing_calls_passes_48_runs(project):
    name = "tau-bench/gpt-4o-airline.json"
    runs = load(name)
    project.write(
        "app.py",
        f"""
        import json
        RUNS = json.load(open({str(public_data(name))!r}))
        def answer(number):
            return {{"answer": "done", "messages": RUNS[number]["traj"]}}
        """,
    )
    cases = [
        {
            "id": f"run_{number}",
            "input": number,
            "expected_tool_calls": [
                {"name": a["name"], "arguments": a["kwargs"]} for a in run["info"]["task"]["actions"]
            ],
        }
        for number, run in enumerate(runs)
    ]
    project.suite(
        cases,
        suite={"default_checks": ["tool_calls"]},
        app={"python": "app:answer", "reply": {"output": "answer", "trace": "messages"}},
        checks={"tool_calls": {"only": ["book*", "cancel*", "update*", "send*"]}},
    )
    report = project.run().report
    assert [report["candidate"]["metrics"][key] for key in ("passed", "failed", "errors")] == [48, 52, 0]
    matched = [run for run, case in zip(runs, report["cases"], strict=True) if case["candidate"]["status"] == "passed"]
    assert sum(run["reward"] for run in matched) == 45


def test_results_find_their_calls_although_ids_repeat():
    calls = errors = 0
    for run in load("tau-bench/gpt-4o-airline.json"):
        steps = read_trace(run["traj"]).steps
        for step, reply in zip(steps, [m for m in run["traj"] if m["role"] == "tool"], strict=True):
            assert step.name == reply["name"], run["task_id"]
            assert reply["content"] in (step.error, step.result) or json.loads(reply["content"]) == step.result, run[
                "task_id"
            ]
        calls, errors = calls + len(steps), errors + sum(step.error is not None for step in steps)
    assert (calls, errors) == (577, 21)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("openai__openai_tool_output", [("get_user_country", "Mexico"), ("final_result", None)]),
        ("anthropic__anthropic_tool_output", [("get_user_country", "Mexico"), ("final_result", None)]),
        ("openai__compatible_api_with_tool_calls_without_id", [("get_current_time", "Noon")]),
        (
            "anthropic__multiple_parallel_tool_calls",
            [("retrieve_entity_info", w) for w in ("alice ", "bob is", "charli", "daisy ")],
        ),
        ("openai_responses__openai_responses_model_retry", [("get_location", "Wrong "), ("get_location", "{'lat'")]),
    ],
)
def test_provider_exchanges(name, expected):
    exchanges = load(f"provider-exchanges/{name}.json")
    request = exchanges[-1]["request"]
    recording = read_trace([*request.get("messages", request.get("input")), exchanges[-1]["response"]])
    assert [(step.name, step.result and str(step.result)[:6]) for step in recording.steps] == expected
    assert len(recording.inputs) == 1
    assert read_trace(exchanges[0]["response"]).steps[0].name == expected[0][0]


@pytest.mark.parametrize("name", ["helm.json", "tempo_export_with_batches.json"])
def test_opentelemetry_exports(name):
    recording = read_trace(load(f"otel-traces/agentevals/{name}"))
    assert [(step.name, step.arguments) for step in recording.steps] == [("helm_list_releases", {})]
    assert "NAMESPACE" in str(recording.steps[0].result)
    assert len(recording.ids) == 1


def test_calls_that_stand_only_in_the_models_spans():
    steps = read_trace(load("otel-traces/agent-prism/smol_deep_research_agent.json")).steps
    assert [(step.name, list(step.arguments)) for step in steps] == [
        ("web_search", ["query"]),
        ("final_answer", ["answer"]),
    ]


def test_langfuses_export():
    recording = read_trace(load("otel-traces/langfuse/langgraph.json"))
    assert [(step.name, step.arguments, step.result[0]["q"]) for step in recording.steps] == [
        ("Web-Search", {"query": "example"}, "example")
    ]
    assert recording.inputs == ["Search the web for 'example' and summarize."]


def test_a_chain_without_tools_is_a_trace_without_calls():
    assert read_trace(load("otel-traces/agent-prism/rag_earnings_agent.json")).steps == []
