from evalveto.suite.digests import suite_digests
from evalveto.suite.load import load_suite

CONTRACT = "id: pay\nversion: 2\nwrites: {pay: {}}\nrules:\n  duplicate_created: {}\n"
CHECKS = {"verifier_contract": {"contract": "pay.yaml"}}
CASE = {"input": "x", "tools": {"pay": {"result": 1}}, "checks": ["verifier_contract"]}


def test_faulty_cases_are_told_together(project):
    faults = {
        "did you mean `duplicate_created`": {"blocking_rules": ["duplicates_created"]},
        "have no verifier contract": {"blocking_rules": ["duplicate_created"], "checks": ["json_only"]},
        "needs one of `result`": {"tools": {"pay": {}}},
        "needs either `result` or `error`": {"tools": {"pay": {"calls": [{}]}}},
        "which is not scripted": {"tools": {"find": {"finds": "pay"}}},
        "no rule would see it": {"tools": {"send": {"calls": ["timeout_after_possible_side_effect"]}}},
        "has no trace to check": {"tools": None},
        "has no `expected_tool_calls`": {"checks": ["tool_calls"]},
        "judges the whole conversation": {
            "input": None,
            "turns": [{"input": 1, "checks": ["verifier_contract"]}, {"input": 2}],
        },
    }
    project.write("evals/pay.yaml", CONTRACT)
    project.suite([CASE | changes for changes in faults.values()], checks=CHECKS, model_calls={"watch": False})
    result = project.cli("validate")
    assert result.code == 2
    for line, words in enumerate(faults, 1):
        assert any(f"cases.jsonl:{line}:" in said and words in said for said in result.stderr.splitlines()), result.text


def test_a_contract_with_rules_that_check_nothing_is_refused(project):
    faults = {
        "blind_retries: {}": "did you mean `blind_retry`",
        "unsafe_status: {}": "needs the contract's `status`",
        "missing_approval: {attribution: tool_adapter}": "`high_risk: true`",
        "blind_retry: {tools: [pey]}": "did you mean `pay`",
        "missing_evidence: {}": "needs a list under `evidence`",
        "missing_policy_decision: {}": "not among the contract's `attributions`",
    }
    rules = "".join(f"  {rule}\n" for rule in faults)
    project.write("evals/pay.yaml", f"{CONTRACT}{rules}attributions: [tool_adapter, prompt_routing, verifier_gap]\n")
    project.suite([CASE], checks=CHECKS)
    result = project.cli("validate")
    assert result.code == 2
    for line, words in enumerate(faults.values(), 6):
        assert any(f"pay.yaml:{line}:" in said and words in said for said in result.stderr.splitlines()), result.text


def test_a_missing_contract_that_no_case_vetoes_on_is_an_error(project):
    project.suite([CASE], checks=CHECKS)
    result = project.cli("validate")
    assert (result.code, "no contract file pay.yaml" in result.stderr) == (2, True)


def test_validate_warns_of_stale_scenarios_and_unscripted_cases(project):
    project.write("evals/pay.yaml", CONTRACT)
    scenarios = {
        "fresh": {"last_reviewed": "2999-01-01", "contract_version": 2},
        "old": {"last_reviewed": "2001-01-01", "rubric_owner": "billing"},
        "behind": {"last_reviewed": "2999-01-01", "contract_version": 1},
        "draft": {"dataset": "incidents"},
    }
    cases = [CASE | {"id": name, "input": name, "scenario": scenario} for name, scenario in scenarios.items()]
    project.suite([*cases, {"id": "bare", "input": "x", "checks": ["json_only"]}], checks=CHECKS)
    result = project.cli("validate")
    assert (result.code, result.stderr.count("is stale") == 3, "`fresh`" in result.stderr) == (0, True, False), (
        result.text
    )
    for words in ("review it with billing", "which is now at 2", "never reviewed", "no tools are scripted for `bare`"):
        assert words in result.stderr


def test_digests_see_what_a_contract_says_and_not_its_layout(project):
    project.suite([CASE], checks=CHECKS)
    digests = []
    for text in (CONTRACT, f"# note\n{CONTRACT}", CONTRACT.replace("created: {}", "created: {maximum: 2}")):
        project.write("evals/pay.yaml", text)
        digests.append(suite_digests(load_suite(project.path / "evals", {})))
    assert digests[0] == digests[1] != digests[2]


def test_an_expectation_that_nothing_would_compare_is_told(project):
    calls = {"expected_tool_calls": [{"name": "book"}], "tools": {}}
    cases = [
        {"id": "filtered", "input": "a", "checks": ["tool_calls"]} | calls,
        {"id": "talk", "turns": [{"input": "b", "expected": "x"}, {"input": "c"}], "checks": ["json_only"]},
        {"id": "unread", "input": "d", "checks": ["json_only"], "retrieval": {"facts": ["x"]}} | calls,
    ]
    project.answers({})
    project.suite(cases, checks={"tool_calls": {"only": ["bok*"]}})
    refused = project.cli("validate")
    assert refused.code == 2
    assert "`only` matches none of the expected calls" in refused.text
    assert "turn 1 has an `expected` that nothing reads" in refused.text
    project.suite(cases[2:])
    said = project.cli("validate").text
    assert all(f"reads the `{key}` of `unread`" in said for key in ("expected_tool_calls", "retrieval.facts"))
