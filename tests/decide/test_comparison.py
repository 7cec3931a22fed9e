"""Look-ups, approvals, additions and faults together, through the real planner and gate."""

import pytest
from msgspec.structs import replace

from evalveto.formats.config import Threshold
from evalveto.formats.results import Attempt, CheckResult
from tests.support.runs import report_of
from tests.support.simulation import play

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
    return report_of(played.run)


GOOD, OWN, INHERITED = ("", "", ""), ("", "", "a"), ("", "a", "a")


@pytest.mark.parametrize("confirmations", [0, 4])
@pytest.mark.parametrize("rule", ["overall_pass_rate", "pass_hat_2"])
@pytest.mark.parametrize(
    ("rows", "approved", "verdict"),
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
def test_whose_drop(rows, approved, verdict, rule, confirmations):
    thresholds = {rule: NO_DROP, "core_pass_rate": NO_DROP, "execution_rate": Threshold(minimum=0.5)}
    report = gate(rows, thresholds, confirmations, lambda at: {"tags": ("core",)}, approved_regressions=approved)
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
