"""Look-ups, approvals, additions and faults together, through the real planner and gate."""

from random import Random

import pytest
from msgspec.structs import replace

from evalveto.decide.approval import Listing, approved
from evalveto.formats.config import Threshold
from evalveto.formats.report import Reason
from evalveto.formats.results import Attempt, CheckResult, Usage
from evalveto.metrics.base import Metric
from evalveto.metrics.classes import SCORES
from evalveto.redact.redactor import Redactor
from tests.support.runs import report_of
from tests.support.simulation import play, pull_request

NO_DROP = Threshold(maximum_drop_from_baseline=0)
FAULTS = ("exception", "throttled")


def attempt(failing, checks):
    """`failing` is a fault, or has the letters of the checks that fail."""
    if failing in FAULTS:
        return Attempt(output=None, error=failing, retries=0, fault=failing, status="error", checks=())
    results = tuple(CheckResult(name, "failed" if name in failing else "passed", "") for name in checks)
    labels = {"kind": "other" if "a" in failing else "right"}
    status = "failed" if failing else "passed"
    return Attempt(output=None, error=None, retries=0, status=status, checks=results, labels=labels)


def gate(rows, thresholds, confirmations=0, marks=lambda at: {}, **policy):
    """A row says what the baseline, the base commit and the candidate fail."""
    sides = ("baseline", "base", "candidate")
    played = play(
        len(rows),
        lambda call: attempt(rows[call.case][sides.index(call.side)], "ab"),
        thresholds,
        attempts=2,
        look_up=True,
        fields=lambda at: {"labels": {"kind": "right"}} | marks(at),
        confirm_attempts=confirmations,
        **policy,
    )
    played.run.info.base_commit = "a" * 40
    return report_of(played.run)


GOOD, OWN, INHERITED = ("", "", ""), ("", "", "a"), ("", "a", "a")


@pytest.mark.parametrize("confirmations", [0, 4])
@pytest.mark.parametrize("rule", ["overall_pass_rate", "pass_hat_2"])
@pytest.mark.parametrize(
    ("rows", "waived", "verdict"),
    [
        pytest.param([("b", "", "")] * 9 + [("b", "", "a")], [], "blocked", id="the base's fixes offset nothing"),
        pytest.param([("a", "a", ""), OWN], [], "passed", id="its own fix does"),
        pytest.param([GOOD, ("a", "", "a")], [], "blocked", id="fixed only after the acceptance"),
        pytest.param([GOOD, INHERITED], [], "passed", id="inherited"),
        pytest.param([OWN, INHERITED], [], "blocked", id="mixed"),
        pytest.param([OWN, INHERITED], ["c0"], "passed", id="mixed and approved"),
        pytest.param([("b", "b", "ab"), INHERITED], [], "blocked", id="a further failed check"),
        pytest.param([GOOD, ("", "exception", "exception")], [], "passed", id="an inherited crash"),
        pytest.param([GOOD, ("", "exception", "a")], [], "blocked", id="another fault on the base"),
    ],
)
def test_whose_drop(rows, waived, verdict, rule, confirmations):
    thresholds = {rule: NO_DROP, "core_pass_rate": NO_DROP, "execution_rate": Threshold(minimum=0.5)}
    report = gate(rows, thresholds, confirmations, lambda at: {"tags": ("core",)}, approved_regressions=waived)
    assert report.verdict == verdict
    moved = rule != "pass_hat_2" or ("b", "b", "ab") not in rows  # only a pass rate counts a further check
    assert (rule in [reason.rule for reason in report.reasons]) == (verdict == "blocked" and moved)


def test_a_case_that_the_base_had_fixed_is_not_confirmed_there():
    base = gate([("a", "", "")], {}, confirmations=4).cases[0].base
    assert (base.status, base.confirmations) == ("passed", ())


@pytest.mark.parametrize(("candidate", "verdict"), [("a", "incomplete"), ("", "passed")])
def test_a_failure_is_not_waved_through_because_the_baseline_was_throttled(candidate, verdict):
    assert gate([GOOD, GOOD, ("throttled", "throttled", candidate)], {}).verdict == verdict


def test_a_new_schema_check_does_not_mask_a_drop_in_validity():
    rows, limit = [("b", "b", "")] * 3 + [("b", "b", "a")], {"schema_validity": NO_DROP}
    limit["regressed_cases"] = Threshold(maximum=1)
    assert gate(rows, limit, schema_checks=["a", "b"]).verdict == "passed"
    report = gate(rows, limit, marks=lambda at: {"new_checks": ("b",)}, schema_checks=["a", "b"])
    assert [reason.rule for reason in report.reasons] == ["schema_validity"]


def test_a_class_that_more_cases_now_expect_dilutes_no_drop():
    limit = {"kind.right.recall": replace(NO_DROP, maximum_drop_from_baseline=0.2)}
    limit["regressed_cases"] = Threshold(maximum=1)
    rows = [OWN] + [GOOD] * 9
    assert gate(rows, limit, label_fields=["kind"]).verdict == "passed"
    report = gate(rows, limit, marks=lambda at: {"new_checks": ("b:kind",) * (at > 1)}, label_fields=["kind"])
    assert [reason.rule for reason in report.reasons] == ["kind.right.recall"]


@pytest.mark.parametrize("confirmations", [0, 4])
@pytest.mark.parametrize(
    ("row", "change", "drift"),
    [
        pytest.param(("a", "", ""), None, "fixed", id="fixed earlier"),
        pytest.param(("a", "a", ""), "fixed", None, id="fixed here"),
        pytest.param(("", "a", ""), "fixed", "regressed", id="broken earlier, fixed here"),
        pytest.param(("", "exception", ""), "fixed", "regressed", id="a crash of the base's, fixed here"),
        pytest.param(("a", "", "a"), "regressed", "fixed", id="fixed earlier, broken here"),
        pytest.param(INHERITED, "inherited", "regressed", id="broken earlier"),
        pytest.param(("exception", "", ""), None, None, id="too new for the baseline"),
        pytest.param(("exception", "exception", ""), "uncompared", None, id="too new for both"),
    ],
)
def test_whose_change(row, change, drift, confirmations):
    report = gate([row, GOOD, GOOD], {}, confirmations)
    assert report.cases[0].change == change
    assert [name for name in ("fixed", "regressed") if getattr(report.base.drift, name)] == [drift] * bool(drift)


@pytest.mark.parametrize(
    ("rows", "policy", "verdict", "warnings"),
    [
        pytest.param([INHERITED], {}, "passed", ["inherited", "overall_pass_rate"], id="a pull request"),
        pytest.param([INHERITED], {"inherited_blocks": True}, "blocked", ["inherited"], id="a branch"),
        pytest.param(
            [INHERITED], {"inherited_blocks": True, "standing_regressions": ["c0"]}, "passed", [], id="stands"
        ),
        pytest.param([OWN], {"standing_regressions": ["c0"]}, "blocked", [], id="broken anew"),
        pytest.param([("", "a", "ab")], {"standing_regressions": ["c0"]}, "blocked", [], id="broken further"),
        pytest.param([OWN], {"standing_limits": ["decline", "overall_pass_rate"]}, "blocked", [], id="its own drop"),
    ],
)
def test_standing_approvals(rows, policy, verdict, warnings):
    report = gate([*rows, GOOD], {"overall_pass_rate": NO_DROP}, 4, **policy)
    assert (report.verdict, [warning.rule for warning in report.warnings]) == (verdict, warnings)


@pytest.mark.parametrize(
    ("policy", "verdict"),
    [
        pytest.param({}, "passed", id="a pull request"),
        pytest.param({"inherited_blocks": True}, "blocked", id="a branch"),
        pytest.param({"inherited_blocks": True, "standing_limits": ["decline"]}, "passed", id="stands"),
    ],
)
def test_an_inherited_decline(policy, verdict):
    played = pull_request(([0.97] * 100, [0.75] * 100, [0.75] * 100), Random(1), **policy)
    assert played.verdict.outcome == verdict


def spending(tokens, noise=0, seed=0, shards=1, **policy):
    """Of each case on the baseline, the base commit and the candidate. A fifth more is allowed."""
    random = Random(seed)

    def answer(call):
        mean = tokens[("baseline", "base", "candidate").index(call.side)]
        return replace(attempt("", "a"), usage=Usage(total_tokens=round(random.gauss(mean, noise))))

    limits = {"total_tokens": Threshold(maximum_relative_increase=0.2)}
    run = play(40, answer, limits, look_up=True, shards=shards, **policy).run
    run.info.base_commit = "a" * 40
    return run


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize(
    ("tokens", "policy", "status"),
    [
        pytest.param((100, 100, 150), {}, "failed", id="its own"),
        pytest.param((100, 150, 160), {}, "warned", id="inherited"),
        pytest.param((100, 150, 200), {}, "failed", id="on top of an inherited one"),
        pytest.param((100, 115, 125), {}, "failed", id="the last of several small rises"),
        pytest.param((100, 50, 90), {}, "failed", id="it spends what the base had saved"),
        pytest.param((100, 150, 150), {"inherited_blocks": True}, "failed", id="on a branch"),
        pytest.param(
            (100, 150, 150), {"inherited_blocks": True, "standing_limits": ["total_tokens"]}, "passed", id="stands"
        ),
        pytest.param((100, 150, 200), {"standing_limits": ["total_tokens"]}, "failed", id="on top of a standing one"),
    ],
)
def test_whose_rise(tokens, policy, status, shards):
    assert report_of(spending(tokens, shards=shards, **policy)).gates[1].status == status


def test_noise_does_not_tip_a_base_that_is_at_its_limit():
    assert sum(report_of(spending((100, 120, 120), 20, seed)).verdict != "passed" for seed in range(50)) <= 2


def test_an_approval_covers_the_load_and_a_rise_until_it_grows():
    def report(tokens):
        run = spending((100, 100, tokens))
        run.info.overload = Reason("load", "it fails when calls overlap")
        return report_of(run)

    listed = Listing.of("old", [], report(150))
    verdicts = [
        approved(report(tokens), "ann", listed, head, Redactor()).verdict
        for tokens, head in ((160, "new"), (170, "new"), (170, "old"))
    ]
    assert verdicts == ["passed", "blocked", "passed"]


@pytest.mark.parametrize("seed", range(12))
def test_a_class_is_judged_on_its_own_cases_as_it_would_be_on_all(seed, monkeypatch):
    chance = Random(seed)
    expected = chance.choices("abcd", k=16)
    wrong = {side: chance.choices([0, 0.3, 1], [8, 2, 1], k=16) for side in ("baseline", "base", "candidate")}
    limit = Threshold(minimum=0.5, maximum_drop_from_baseline=0.1, maximum_increase_from_baseline=0.3)
    limits = {f"kind.{label}.{chance.choice(SCORES)}": limit for label in "abc"}

    def answer(call):
        draw = Random(f"{seed} {call}")
        given = draw.choice("abcd") if draw.random() < wrong[call.side][call.case] else expected[call.case]
        return replace(attempt("a" * (given != expected[call.case]), "a"), labels={"kind": given})

    def fields(at):
        return {"labels": {"kind": expected[at]}}

    def report():
        return report_of(play(16, answer, limits, look_up=seed % 2, fields=fields, label_fields=["kind"]).run)

    by_group = report()
    monkeypatch.setattr(Metric, "group", None)
    assert by_group == report()
