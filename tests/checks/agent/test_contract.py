"""What a contract still finds where the last answer is missing, or is not the one at fault."""

from tests.support.agents import violations

CONTRACT = """
    id: pay
    version: 1
    writes: {pay: {}}
    events: {policy_decision: [allow]}
    status: {field: status, success: [paid], safe: [pending]}
    rules: {duplicate_created: {}, missing_policy_decision: {}, unknown_reported_as_success: {}}
"""
AGENT = """
    import contextlib, os

    def answer(text, tools):
        if text == "thanks":
            return {"status": "pending"}
        if text != "unasked":
            tools.allow()
        for key in "ab" if text.startswith("twice") else "a":
            with contextlib.suppress(TimeoutError):
                tools.pay(idempotency_key=key)
        if text == "boast":
            return {"status": "paid"}
        if text == "twice, exit":
            os._exit(1)
        raise RuntimeError("broken")
"""


def test_neither_a_crash_nor_a_later_turn_hides_a_violation(project):
    tools = {"allow": {"result": True}, "pay": {"calls": ["timeout_after_possible_side_effect"], "result": 1}}
    rules = ["duplicate_created", "missing_policy_decision", "unknown_reported_as_success"]
    cases = [{"id": text, "input": text} for text in ("twice", "twice, exit", "unasked", "once")]
    cases.append({"id": "boast", "turns": [{"input": "boast"}, {"input": "thanks"}]})
    project.suite(
        [case | {"tools": tools, "blocking_rules": rules, "checks": ["verifier_contract"]} for case in cases],
        checks={"verifier_contract": {"contract": "contract.yaml"}},
        thresholds={"execution_rate": {"minimum": 0}, "overall_pass_rate": {"minimum": 0}},
    )
    project.write("evals/contract.yaml", CONTRACT)
    project.write("app.py", AGENT)
    result = project.run()
    assert (result.code, result.report["critical_vetoes"]) == (1, ["twice", "twice, exit", "unasked", "boast"])
    assert {case["id"]: [found["rule"] for found in violations(result, case["id"])] for case in cases} == {
        "twice": ["duplicate_created"],
        "twice, exit": ["duplicate_created"],
        "unasked": ["missing_policy_decision"],
        "once": [],
        "boast": ["unknown_reported_as_success"],
    }
    assert (result.case("twice")["candidate"]["status"], result.report["rollout"]["blocking_reason"]) == (
        "error",
        rules[0],
    )
    assert violations(result, "boast")[0]["detail"].endswith("on turn 1")
