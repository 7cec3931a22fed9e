"""Thresholds on latency, tokens, cost and counters, in real runs."""

import numpy as np
import pytest

APP = {
    "python": "app:answer",
    "reply": {"output": "answer", "usage": "usage", "model": "model", "counters": "counters"},
}
PRICES = {"small": {"input": 0.1, "output": 0.4}}
CASES = [{"id": f"case_{number}", "input": number, "checks": ["json_only"]} for number in range(10)]


def reply(read=1000, written=100, model="small-2030-01-01", repairs=0):
    usage = {"prompt_tokens": read, "completion_tokens": written}
    return {"answer": "{}", "usage": usage, "model": model, "counters": {"repairs": repairs}}


def compare(project, before, after, thresholds):
    project.suite(CASES, app=APP, prices=PRICES, thresholds=thresholds)
    project.answers(dict(enumerate(before)))
    project.commit()
    project.answers(dict(enumerate(after)))
    return project.run("--baseline", "HEAD")


def statuses(run, thresholds):
    return {(gate["rule"], gate["kind"]): gate["status"] for gate in run.report["gates"] if gate["rule"] in thresholds}


def test_absolute_and_relative_limits_hold_to_the_last_digit(project):
    thresholds = {
        "input_tokens": {"maximum": 11_000, "maximum_relative_increase": 0.1, "maximum_increase_from_baseline": 999},
        "output_tokens": {"maximum_relative_increase": 0},
        "total_tokens": {"maximum": 11_999},
        "cost": {"maximum": 0.0015, "maximum_relative_increase": 0.07},
        "counters.repairs": {"maximum": 3, "maximum_relative_increase": 5},
    }
    run = compare(project, [reply()] * 10, [reply(1100, repairs=int(n < 3)) for n in range(10)], thresholds)
    metrics = run.report["candidate"]["metrics"]
    assert (metrics["total_tokens"], metrics["cost"], metrics["counters"]) == (12_000, 0.0015, {"repairs": 3})
    assert run.code == 1
    assert {gate for gate, status in statuses(run, thresholds).items() if status != "passed"} == {
        ("input_tokens", "maximum_increase_from_baseline"),
        ("total_tokens", "maximum"),
        ("cost", "maximum_relative_increase"),
        ("counters.repairs", "maximum_relative_increase"),  # any rise from nothing
    }


@pytest.mark.parametrize(
    ("odd", "unknown"),
    [
        ({"answer": "{}"}, {"total_tokens", "cost", "counters.repairs"}),
        (reply(model="unpriced"), {"cost"}),
        (reply() | {"usage": 1100}, {"cost"}),
    ],
)
def test_unknown_is_not_zero(project, odd, unknown):
    limits = {"maximum": 1e6, "maximum_relative_increase": 1}
    thresholds = {name: dict(limits) for name in ("total_tokens", "cost", "counters.repairs")}
    run = compare(project, [reply()] * 10, [odd] + [reply()] * 9, thresholds)
    assert (run.code, set(run.rules), run.report["candidate"]["metrics"]["cost"]) == (3, unknown, None)
    assert statuses(run, thresholds) == {
        (name, kind): "unknown" if name in unknown else "passed" for name in thresholds for kind in limits
    }


def test_latency_percentiles_equal_numpys_and_take_limits(project):
    """A sleep is a lower bound, so a busy machine can't turn either limit."""
    thresholds = {
        "latency_p95_ms": {"maximum": 50},
        "latency_p50_ms": {"minimum": 10, "maximum_increase_from_baseline": 1e6},
    }
    project.suite(CASES, thresholds=thresholds)
    project.write("app.py", "import time\ndef answer(number):\n    time.sleep(0.01 + number / 100)\n    return '{}'\n")
    project.commit()
    run = project.run("--baseline", "HEAD")
    assert (run.code, run.rules) == (1, ["latency_p95_ms"])
    medians = {}
    for side in ("baseline", "candidate"):
        times = [run.attempt(case["id"], side)["latency_ms"] for case in CASES]
        metrics = run.report[side]["metrics"]
        assert [metrics["latency_p50_ms"], metrics["latency_p95_ms"]] == pytest.approx(np.percentile(times, [50, 95]))
        medians[side] = metrics["latency_p50_ms"]
    (gate,) = (gate for gate in run.report["gates"] if gate["kind"] == "maximum_increase_from_baseline")
    assert gate["value"] == pytest.approx(medians["candidate"] - medians["baseline"])
