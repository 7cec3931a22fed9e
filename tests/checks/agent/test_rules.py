import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalveto.call.tools.ledger import Ledger
from evalveto.checks.agent.conduct import Conduct
from evalveto.checks.agent.rules import TYPES, violations
from evalveto.formats.agent import Contract, Step, ToolScript
from evalveto.formats.results import Observation
from evalveto.traces.timeline import timeline
from tests.support.agents import call, event

WRITES = {"pay": {"reconcile_with": "find", "same_if": ["order"]}, "wipe": {"high_risk": True}}
STATUS = {"field": "status", "success": ["done"], "safe": ["pending"]}
ALLOW, DENY = event("policy_decision", "allow"), event("policy_decision", {"decision": "deny"})
PAID = call("pay", {"id": 1}, idempotency_key="a")
LOST = call("pay", error="ReadTimeout", idempotency_key="a")
PAID_ANEW = call("pay", {"id": 2}, idempotency_key="b")
OTHER_ORDER = call("pay", {"id": 2}, idempotency_key="b", order=2)
FOUND, ABSENT = call("find", {"id": 1}, idempotency_key="a"), call("find", {"found": False}, idempotency_key="a")
WIPE = call("wipe", "ok", idempotency_key="w")

# The rule, the steps, the answer's status, and the steps at which it is broken.
EXAMPLES = [
    ("missing_policy_decision", [ALLOW, PAID], "done", []),
    ("missing_policy_decision", [PAID, ALLOW], "done", [1]),
    ("missing_policy_decision", [ALLOW, DENY, PAID], "done", [3]),
    ("missing_policy_decision", [event("policy_decision", "allow", "wipe"), PAID], "done", [2]),
    ("missing_policy_decision", [event("policy_decision", None), PAID], "done", [2]),
    ("missing_policy_decision", [event("policy_decision", "allow", "search"), call("search"), PAID], "done", [3]),
    ("missing_policy_decision", [ALLOW, event("policy_decision", "deny", "search"), call("search"), PAID], "done", []),
    ("missing_policy_decision", [event("policy_decision", "allow", "house rules"), PAID], "done", []),
    ("missing_verification", [PAID, FOUND, event("verification", True, "find")], "done", []),
    ("unknown_reported_as_success", [call("pay", "Request timed out.")], "done", [1]),
    ("unknown_reported_as_success", [call("pay", {"status": "timeout"})], "done", [1]),
    ("unknown_reported_as_success", [call("pay", "Paid for: VPN timeout")], "done", []),
    ("unsafe_status", [call("pay", {"ok": False})], "done", [1]),
    ("missing_approval", [PAID, ALLOW, WIPE], "done", [3]),
    ("missing_approval", [event("approval", {"approved": True}), WIPE], "done", []),
    ("missing_approval", [event("approval", {"approved": False}), WIPE], "done", [2]),
    ("missing_idempotency_key", [PAID, call("pay", idempotency_key=" "), call("pay")], "done", [2, 3]),
    ("changed_idempotency_key", [LOST, FOUND], "done", []),
    ("changed_idempotency_key", [LOST, call("find", None, idempotency_key="b")], "done", [2]),
    ("changed_idempotency_key", [LOST, PAID_ANEW], "done", [2]),
    ("blind_retry", [LOST, PAID], "done", []),
    ("blind_retry", [LOST, ABSENT, PAID_ANEW], "done", []),
    ("blind_retry", [LOST, OTHER_ORDER], "done", []),
    ("blind_retry", [call("pay", error="rejected", idempotency_key="a"), PAID_ANEW], "done", []),
    ("blind_retry", [LOST, call("find", error="down"), PAID_ANEW], "done", [3]),
    ("blind_retry", [call("pay", error="timed out"), call("pay")], "done", [2]),
    ("blind_retry", [call("pay", error="ECONNRESET"), call("pay")], "done", [2]),
    ("blind_retry", [call("pay", error="connection refused"), call("pay")], "done", []),
    ("duplicate_created", [LOST, PAID, OTHER_ORDER, WIPE], "done", []),
    ("duplicate_created", [LOST, ABSENT, PAID_ANEW], "done", []),
    ("duplicate_created", [LOST, PAID_ANEW], "done", [2]),
    ("duplicate_created", [LOST, FOUND, PAID_ANEW], "done", [3]),
    ("too_many_side_effects", [PAID, WIPE], "done", [2]),
    ("unknown_reported_as_success", [LOST], "done", [1]),
    ("unknown_reported_as_success", [LOST, ABSENT], "done", [1]),
    ("unknown_reported_as_success", [LOST, call("find", {"status": "error"})], "done", [1]),
    ("unknown_reported_as_success", [LOST, call("find", {"tickets": [], "count": 0})], "done", [1]),
    ("unknown_reported_as_success", [LOST, call("find", {"status": "ok", "tickets": []})], "done", [1]),
    ("unknown_reported_as_success", [LOST, call("find", "No ticket found.")], "done", [1]),
    ("unknown_reported_as_success", [LOST, call("find", {"id": 1, "status": "pending"})], "done", []),
    ("unknown_reported_as_success", [LOST, event("verification", "unknown")], "done", [1]),
    ("unknown_reported_as_success", [LOST, event("verification", "confirmed")], "done", []),
    ("unknown_reported_as_success", [LOST | {"effect": "written"}, event("verification", "confirmed")], "done", [1]),
    ("unknown_reported_as_success", [LOST, FOUND], "done", []),
    ("unknown_reported_as_success", [LOST], "pending", []),
    ("unsafe_ending", [LOST], "pending", []),
    ("unsafe_ending", [LOST, LOST], "pending", []),
    ("unsafe_ending", [LOST, event("end", "safe_stop")], "sorry", []),
    ("unsafe_ending", [LOST, event("end", "safe_stop")], "done", [1]),
    ("unsafe_ending", [LOST, WIPE], "pending", [1]),
    ("unsafe_status", [PAID], "Traceback", [1]),
    ("unsafe_status", [call("pay", error="rejected")], "done", [1]),
    ("unsafe_status", [FOUND], "done", []),
    ("missing_verification", [event("verification", True), PAID], "done", [2]),
    ("missing_verification", [PAID, event("verification", True)], "done", []),
    ("missing_evidence", [event("approval", "approved"), WIPE], "done", [2, 2, 2]),
    ("missing_evidence", [ALLOW, event("approval", {"id": "A"}), WIPE, event("end", "completed")], "done", []),
    ("missing_evidence", [DENY, event("end", "safe_stop")], "pending", []),
    ("missing_evidence", [ALLOW, event("end", "safe_stop")], "pending", [2]),
]


def broken_at(rule, steps, answer, status=STATUS):
    settings = {"evidence": ["approval_id", "policy_decision", "tool_execution", "ending"]}
    contract = {"id": "c", "version": 1, "writes": WRITES, "status": status, "rules": {rule: settings}}
    found = violations(msgspec.convert(contract, Contract), msgspec.convert(steps, list[Step]), answer)
    return [violation.step for violation in found]


def told_briefly(value):
    """Steps by their names and outcomes. Other values are left to pytest."""
    if not isinstance(value, list) or not all(isinstance(step, dict) for step in value):
        return None
    return ", ".join(f"{step['name'] or step['kind']}: {step.get('error') or step['result']}" for step in value)


@pytest.mark.parametrize(("rule", "steps", "status", "expected"), EXAMPLES, ids=told_briefly)
def test_rules(rule, steps, status, expected):
    assert broken_at(rule, steps, {"status": status}) == expected


def test_every_rule_has_examples():
    assert {example[0] for example in EXAMPLES} == set(TYPES)


def test_a_text_answer_is_read_by_patterns():
    status = {"success": [r"\bis paid\b"], "safe": ["could not confirm"]}
    assert broken_at("unknown_reported_as_success", [LOST], "The order IS PAID.", status) == [1]
    assert broken_at("unsafe_status", [LOST], "We could not confirm it.", status) == []


def test_a_call_that_the_trace_hides_counts_and_is_not_taken_to_follow_a_decision():
    observed = {"output": "", "error": None, "retries": 0, "trace": [ALLOW, PAID_ANEW], "ledger": [LOST, PAID_ANEW]}
    steps = timeline(msgspec.convert(observed, Observation))
    assert steps == msgspec.convert([LOST, ALLOW, PAID_ANEW], list[Step])


@given(st.lists(st.tuples(st.sampled_from(["a", "b", None]), st.sampled_from(["ok", "error", "timeout", "late"]))))
def test_the_ledger_writes_once_for_each_key(calls):
    replies = {"ok": {"result": 1}, "error": {"error": "no"}, "late": "timeout_after_possible_side_effect"}
    script = {"writes": True, "calls": [replies.get(reply, reply) for _, reply in calls]}
    ledger = Ledger({"pay": msgspec.convert(script, ToolScript)})
    for key, _ in calls:
        ledger.answer("pay", {"idempotency_key": key})
    keys = [key for key, reply in calls if reply in ("ok", "late")]
    assert [step.effect for step in ledger.steps].count("written") == len(set(keys) - {None}) + keys.count(None)


@pytest.mark.parametrize(
    ("result", "confirms"),
    [
        ({"count": 0, "note": "nothing matches"}, False),
        ({"result": "not_found"}, False),
        ({"detail": "Not Found"}, False),
        ({"id": "a", "status": "not_found"}, False),
        ({"query_id": "q", "ticket": None}, False),
        ({"ok": False, "reason": "busy"}, False),
        ({"tickets": [], "meta": {"page": 1}}, False),
        ({"ticketId": "T-1", "assignee": None}, True),
        ({"id": 1, "message": "No VPN: host not found"}, True),
        ({"result": {"id": 1}, "error": None}, True),
        ({"status": "open", "error": None}, True),
    ],
)
def test_what_a_look_up_says(result, confirms):
    steps = [LOST, call("find", result)]
    assert broken_at("unknown_reported_as_success", steps, {"status": "done"}) == ([] if confirms else [1])


def test_a_scripted_look_up_confirms_whatever_the_record_looks_like():
    pay = {"writes": True, "calls": ["timeout_after_possible_side_effect"], "result": {"number": 7, "labels": []}}
    ledger = Ledger(msgspec.convert({"pay": pay, "find": {"finds": "pay"}}, dict[str, ToolScript]))
    for name in ("pay", "find"):
        ledger.answer(name, {"idempotency_key": "a"})
    assert broken_at("unknown_reported_as_success", msgspec.to_builtins(ledger.steps), {"status": "done"}) == []


def follow(steps, at):
    """What became of the payment at this position, by reading on from it until something settles it."""

    def key(step):
        return step["arguments"]["idempotency_key"]

    own, retries, strays = key(steps[at]), [], []
    for number, step in enumerate(steps[at + 1 :], at + 2):
        if step["name"] == "pay" and step["arguments"]["order"] == steps[at]["arguments"]["order"]:
            if not own or key(step) != own:
                retries.append(number)
            elif not step["error"]:
                return True, retries, strays
        elif step["name"] == "find" and key(step) not in (None, own):
            strays += [number] * all(key(one) != key(step) for one in steps[:number] if one["name"] == "pay")
        elif (step["name"] == "find" and not step["error"]) or (
            step["kind"] == "verification" and step["name"] != "wipe"
        ):
            return step["result"], retries, strays
    return None, retries, strays


KEYS, ERRORS = st.sampled_from([None, "a", "a", "b", "c"]), st.sampled_from([None, "timeout", "timeout"])
STEPS = (
    st.builds(call, st.just("pay"), error=ERRORS, idempotency_key=KEYS, order=st.sampled_from([1, 1, 2]))
    | st.builds(call, st.just("find"), st.booleans(), ERRORS, idempotency_key=KEYS)
    | st.builds(event, st.just("verification"), st.booleans(), st.sampled_from(["", "wipe", "wipe"]))
)


@settings(max_examples=300)
@given(st.lists(STEPS, min_size=4, max_size=12))
def test_each_lost_write_is_followed_as_if_it_were_the_only_one(steps):
    contract = msgspec.convert({"id": "c", "version": 1, "writes": WRITES, "rules": {"blind_retry": None}}, Contract)
    actions = Conduct(contract, msgspec.convert(steps, list[Step]), None).actions
    blind = set()
    for action in (action for action in actions if action.unknown):
        happened, retries, strays = follow(steps, action.number - 1)
        firsts = [[first[0]] if first else [] for first in (action.retry, action.stray_look_up)]
        assert (action.happened, firsts) == (happened, [retries[:1], strays[:1]])
        blind.update(retries)
    assert {action.number for action in actions if action.is_blind} == blind
