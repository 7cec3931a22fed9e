"""Cases with turns, and cases with several attempts."""

import pytest


def test_turns_get_the_history_share_a_ledger_and_count_as_one_case(project):
    project.write(
        "app.py",
        """
        def answer(text, history, tools):
            if text == "crash":
                raise ValueError("no")
            return {"heard": [turn["role"] for turn in history], "paid": tools.pay(idempotency_key="k")}
        """,
    )
    tools = {"pay": {"writes": True, "calls": [{"result": 1}, {"result": 2}]}}
    second = {"input": "pay", "expected": {"heard": ["user", "assistant"], "paid": 1}}
    cases = [
        {"id": "good", "turns": [{"input": "pay", "expected": {"heard": []}, "checks": ["expected_fields"]}, second]},
        {"id": "early", "turns": [{"input": "pay", "checks": ["no_payment"]}, second]},
        {"id": "breaks", "turns": [{"input": "crash"}, second]},
    ]
    checks = {"no_payment": {"type": "tool_rules", "forbidden": ["pay"]}, "tool_rules": {"counts": {"pay": 2}}}
    project.suite(
        [case | {"tools": tools, "checks": ["expected_fields", "tool_rules"]} for case in cases],
        checks=checks,
        report={"include_raw_outputs": True},
    )
    result = project.run()
    assert [case["candidate"]["status"] for case in result.report["cases"]] == ["passed", "failed", "error"], (
        result.text
    )
    assert result.attempt("good")["ledger"][0]["effect"] == "deduplicated"
    assert [(c["name"], c["turn"]) for c in result.attempt("early")["checks"] if c["status"] == "failed"] == [
        ("no_payment", 1)
    ]
    assert result.attempt("breaks")["error"].startswith("turn 1: ValueError")


def test_every_attempt_counts_and_a_critical_case_must_pass_them_all(project):
    project.write(
        "app.py", "LEFT = {'a': [1, 1, 1], 'b': [1, 0, 1]}\ndef answer(x):\n    return {'ok': LEFT[x].pop()}\n"
    )
    cases = [
        {"id": x, "input": x, "critical": True, "expected": {"ok": 1}, "checks": ["expected_fields"]} for x in "ab"
    ]
    project.suite(cases, generation={"attempts_per_case": 3}, thresholds={"overall_pass_rate": {"minimum": 0.5}})
    result = project.run()
    assert (result.code, result.report["critical_vetoes"]) == (1, ["b"])
    assert result.report["candidate"]["metrics"]["pass_hat_k"] == pytest.approx({"1": 5 / 6, "2": 2 / 3, "3": 1 / 2})
