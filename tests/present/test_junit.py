from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalveto.decide.merge import combine
from evalveto.formats.config import Threshold
from evalveto.formats.report import Reason
from evalveto.present.junit import junit
from tests.support.runs import decided, outcomes

PASSING, REGRESSED = outcomes([True], [True]), outcomes([True], [False])


def marks(report):
    """Each test that isn't green, with its kind and message. The totals must agree with them."""
    root = ElementTree.fromstring(junit(report).encode())
    for element in (root, *root):
        totals = [int(element.get(name)) for name in ("tests", "failures", "errors", "skipped")]
        assert totals == [len(list(element.iter(tag))) for tag in ("testcase", "failure", "error", "skipped")], (
            element.get("name")
        )
    return {test.get("name"): (test[0].tag, test[0].get("message")) for test in root.iter("testcase") if len(test)}


def test_a_blocked_run_fails_its_verdict_its_rule_and_its_case():
    assert marks(decided([PASSING, REGRESSED])) == {
        "verdict": ("failure", "Evals blocked: 1 regression"),
        "regressed_cases: maximum": ("failure", "1 case regressed"),
        "c1": ("failure", "regressed: `right`: "),
    }


def test_a_tolerated_failure_is_skipped_and_says_so():
    report = decided([PASSING, REGRESSED], {"overall_pass_rate": Threshold(maximum_drop_from_baseline=0.5)})
    assert marks(report) == {"c1": ("skipped", "regressed, tolerated by the thresholds: `right`: ")}


@pytest.mark.parametrize(("verdict", "mark"), [("incomplete", "error"), ("blocked", "failure")])
def test_it_is_red_even_where_every_case_passed(verdict, mark):
    report = decided([PASSING])
    report.verdict, report.reasons = verdict, [Reason("baseline", "it can't run")]
    assert {name: found[0] for name, found in marks(report).items()} == {"verdict": mark}


def test_a_live_run_that_blocks_is_red_in_its_own_cases():
    report = combine(decided([PASSING]), decided([REGRESSED]))
    root = ElementTree.fromstring(junit(report).encode())
    assert [suite.get("failures") for suite in root] == ["1", "0", "1"]


@settings(max_examples=80, derandomize=True, deadline=None)
@given(st.text() | st.sampled_from(["]]>", "\x00\x1b", "\ufffe", "<a b='\">&", "\r\n"]))
def test_any_text_makes_valid_xml(text):
    report = decided([REGRESSED], fields=lambda _: {"id": f"id {text}", "file": text})
    report.run.name = report.reasons[0].detail = text
    found = marks(report)
    assert len(found) == 3
    assert not text.isprintable() or f"id {text}" in found
