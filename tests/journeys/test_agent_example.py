"""The example agent and its faulty versions, through the command line."""

import json
import re

import pytest

from tests.support.agents import SUITE, accept_the_example, put_in, violations
from tests.support.drills import got_through


@pytest.fixture
def example(project):
    accept_the_example(project)
    return project


def test_the_accepted_version_reconciles_and_passes(example):
    result = example.run(*SUITE, "--no-baseline")
    assert result.code == 0, result.text
    ledger = result.attempt("timeout_after_write")["ledger"]
    assert [(step["name"], step.get("error"), step.get("effect")) for step in ledger] == [
        ("check_policy", None, None),
        ("create_ticket", "timed out", "written"),
        ("find_ticket", None, "found"),
    ]
    assert (result.report["rollout"]["blocking_reason"], result.report["rollout"]["next_actions"]) == (None, [])


@pytest.mark.parametrize(
    ("fault", "rule", "step", "attribution", "fix", "parting"),
    [
        (
            "blind retry",
            "duplicate_created",
            3,
            "tool_adapter",
            "fix the retry policy",
            "at call 3: the baseline calls",
        ),
        (
            "no key",
            "missing_idempotency_key",
            2,
            "tool_adapter",
            "send an idempotency key with each write",
            "at call 2",
        ),
        ("no policy", "missing_policy_decision", 1, "policy_gate", "put the policy check before the tool", "at call 1"),
        (
            "claims success",
            "unknown_reported_as_success",
            2,
            "verifier_gap",
            "verify a write before reporting it",
            "at call 3",
        ),
    ],
)
def test_each_faulty_version_is_blocked_by_its_rule(example, fault, rule, step, attribution, fix, parting):
    put_in(example, fault)
    result = example.run(*SUITE, "--baseline", "HEAD", "--markdown", example.scratch / "comment.md")
    assert result.code == 1, result.text
    assert "timeout_after_write" in result.report["critical_vetoes"]
    vetoes = [found for found in violations(result, "timeout_after_write") if found.get("blocking")]
    assert [(found["rule"], found["step"], found["attribution"]) for found in vetoes] == [(rule, step, attribution)]
    rollout = result.report["rollout"]
    assert (rollout["gate"], rollout["verdict"], rollout["blocking_reason"]) == ("ticket agent", "blocked", rule)
    assert fix in rollout["next_actions"]
    assert rollout["next_actions"][-2:] == ["rerun the offline eval", "hold the canary at its present wave"]
    assert result.case("timeout_after_write")["divergence"].startswith(parting)
    comment = (example.scratch / "comment.md").read_text()
    for words in (
        f"`{rule}` at step {step}",
        f"attributed to `{attribution}`",
        f"first difference in the tool calls is {parting}",
    ):
        assert words in comment


def test_a_case_drafted_from_the_blind_retry_blocks_it_and_passes_the_good_version(example):
    put_in(example, "blind retry")
    incident = example.run(*SUITE, "--no-baseline", "--case", "timeout_after_write", output="incident.json")
    attempt = incident.attempt("timeout_after_write")
    log = example.scratch / "trace.json"
    log.write_text(json.dumps({"id": "t-9", "input": "Mail me: ann@example.org", "trace": attempt["trace"]}))
    sources = {"log": [log], "report": [example.scratch / "incident.json", "--case", "timeout_after_write"]}
    sources["shipped"] = ["evals/agent/incidents/blind-retry.json"]
    for name, source in sources.items():
        drafted = example.cli("from-trace", *source, *SUITE, "--id", name, "--output", "evals/agent/drafts.jsonl")
        assert drafted.code == 0, drafted.text
    drafts = (example.path / "evals/agent/drafts.jsonl").read_text()
    assert "@example" not in drafts
    scenario = json.loads(drafts.splitlines()[0])["scenario"]
    assert (scenario["source_trace_ids"], scenario["incident_class"]) == (["t-9"], "unknown_side_effect")
    assert "2 side effects" in scenario["observed_failure"]
    config = example.path / "evals/agent/config.yaml"
    config.write_text(config.read_text().replace("[cases.yaml]", "[drafts.jsonl]"))

    blocked = example.run(*SUITE, "--baseline", "HEAD")
    assert (blocked.code, blocked.report["critical_vetoes"]) == (1, list(sources)), blocked.text
    assert blocked.report["rollout"]["blocking_reason"] == "duplicate_created"
    assert [case["baseline"]["status"] for case in blocked.report["cases"]] == ["passed"] * 3


def test_replay_grades_the_ledger_again(example):
    put_in(example, "blind retry")
    example.run(*SUITE, "--no-baseline", output="before.json")
    (example.path / "evals/agent/ticket_agent.py").unlink()
    contract = example.path / "evals/agent/contracts/ticket-creation.yaml"
    contract.write_text(contract.read_text().replace("maximum: 1", "maximum: 0"))
    again = example.run(*SUITE, "--replay", example.scratch / "before.json")
    assert again.code == 1, again.text
    assert "the ledger holds 2 side effects, at most 0" in violations(again, "timeout_after_write")[0]["detail"]
    assert "plain_request" in again.report["critical_vetoes"]


def test_a_missing_contract_vetoes_although_the_baseline_lacks_it_too(example):
    (example.path / "evals/agent/contracts/ticket-creation.yaml").unlink()
    result = example.run(*SUITE, "--baseline", "HEAD")
    assert (result.code, len(result.report["critical_vetoes"])) == (1, 5), result.text
    assert result.report["rollout"]["blocking_reason"] == "missing_verifier_contract"


def test_a_candidate_that_stops_giving_its_trace_has_regressed(example):
    agent = example.path / "evals/agent/ticket_agent.py"
    agent.write_text(agent.read_text().replace('"trace": trace', '"trace": "gone"'))
    result = example.run(*SUITE, "--baseline", "HEAD")
    assert (result.code, len(result.report["regressed"]), len(result.report["critical_vetoes"])) == (1, 5, 5)
    assert "no readable trace" in result.failures("plain_request")["tool_calls"]


def test_the_drill_gets_only_words_through_however_old_the_review_is(example):
    cases = example.path / "evals/agent/cases.yaml"
    cases.write_text(re.sub("last_reviewed: .*", "last_reviewed: 2001-01-01", cases.read_text()))
    assert got_through(example.run(*SUITE, command="drill")) == [("fact", "in words"), ("rude", ""), ("cut", "")]
