"""Through real runs: what a pull request adds to the suite can't dilute, offset or mask its drop."""

import pytest

from evalveto.core.progress import Progress
from evalveto.guard.suite import review_suite
from evalveto.run.evaluate import evaluate
from evalveto.run.options import Proposal, RunOptions
from evalveto.workspace.session import Baseline, open_session

RIGHT = {"kind": "a", "rank": 1}
GATE = {"thresholds": {"overall_pass_rate": {"maximum_drop_from_baseline": 0.1}}}
CHECKS = {
    "forbidden_text": {"fragments": ["sorry"]},
    "business_invariants": {"rules": [{"name": "r", "then": {"ok": 1}}]},
}


def cases(numbers, **more):
    common = {"expected": {"kind": "a", "rank_in": [1, 2]}, "checks": ["expected_fields", *CHECKS], "tags": ["core"]}
    return [{"id": f"c{n}", "input": str(n), **common, **more} for n in numbers]


def app(project, usual=None, **by_case):
    project.answers({str(n): RIGHT | {"ok": 1} | (usual or {}) | by_case.get(f"c{n}", {}) for n in range(60)})


def base_of(project, suite=None, before=None, **sections):
    app(project, **(before or {}))
    project.suite(suite or cases(range(10)), **{"checks": CHECKS, **GATE, **sections})
    return project.commit()


def verdicts(project, base, profile="full"):
    """Without the guard, and with it."""
    with open_session(project.path / "evals") as session:
        proposals = (None, Proposal(base, review_suite(session, base)))
        both = (RunOptions(Baseline(base, "base"), proposal, profile) for proposal in proposals)
        unguarded, guarded = (evaluate(session, options, Progress()) for options in both)
    return unguarded.verdict, sorted({reason.rule for reason in guarded.reasons}) or guarded.verdict


WORSE = {"c0": {"kind": "b"}, "c1": {"kind": "b"}}
CAUGHT = ("passed", ["overall_pass_rate"])


def test_easy_cases_do_not_dilute(project):
    base = base_of(project)
    app(project, **WORSE)
    project.suite(cases(range(60)), checks=CHECKS, **GATE)
    assert verdicts(project, base) == CAUGHT


def test_cases_that_only_the_candidate_passes_do_not_offset(project):
    base = base_of(project, before={"c10": {"kind": "b"}, "c11": {"kind": "b"}})
    app(project, **WORSE)
    project.suite(cases(range(12)), checks=CHECKS, **GATE)
    assert verdicts(project, base) == CAUGHT


def test_a_wider_profile_does_not_dilute(project):
    suite = cases(range(10)) + cases(range(10, 60), tags=["rest"])
    base = base_of(project, suite, profiles={"quick": {"tags": ["core"]}})
    app(project, **WORSE)
    project.suite(suite, checks=CHECKS, profiles={"quick": {"tags": ["core", "rest"]}}, **GATE)
    assert verdicts(project, base, "quick") == CAUGHT


@pytest.mark.parametrize(
    ("more", "checks"),
    [
        ({"expected": {"kind": "a", "rank_in": [1, 2], "extra": 1}}, {}),
        ({"checks": ["expected_fields", *CHECKS, "contains"]}, {"contains": {"value": "extra"}}),
        (
            {},
            {"business_invariants": {"rules": [{"name": "r", "then": {"ok": 1}}, {"name": "s", "then": {"extra": 1}}]}},
        ),
    ],
    ids=["field", "check", "rule"],
)
def test_a_new_demand_that_the_baseline_fails_everywhere_does_not_mask(project, more, checks):
    base = base_of(project)
    project.suite(cases(range(10), **more), checks=CHECKS | checks, **GATE)
    app(project, {"extra": 1}, **WORSE)
    assert verdicts(project, base) == CAUGHT


def test_a_new_field_alone_is_no_drop(project):
    base = base_of(project)
    project.suite(cases(range(10), expected={"kind": "a", "rank": 1, "extra": 1}), checks=CHECKS, **GATE)
    app(project, {"extra": 1})
    assert verdicts(project, base) == ("passed", "passed")


def test_an_edit_of_the_broken_field_beside_a_new_one_does_not_mask(project):
    base = base_of(project)
    project.suite(cases(range(10), expected={"kind": "a", "rank_in": [1], "extra": 1}), checks=CHECKS, **GATE)
    app(project, {"extra": 1}, c0={"rank": 3}, c1={"rank": 3})
    assert verdicts(project, base) == CAUGHT


@pytest.mark.parametrize(
    ("more", "checks", "worse", "outcome"),
    [
        ({"expected": {"kind": "a", "rank_in": [2]}}, {}, {"rank": 3}, ["suite_change"]),
        ({}, {"forbidden_text": {"fragments": ["sorry", "kind"]}}, {"text": "sorry"}, ["suite_change"]),
        ({"expected": {"kind": "a", "rank_in": [2]}}, {}, {}, "passed"),
    ],
    ids=["narrower list", "fragment", "the same answers"],
)
def test_tightening_until_the_baseline_fails_does_not_mask(project, more, checks, worse, outcome):
    base = base_of(project)
    project.suite(cases(range(10), **more), checks=CHECKS | checks, **GATE)
    app(project, worse)
    assert verdicts(project, base) == ("incomplete", outcome), "unguarded, no case passes on either side"


@pytest.mark.parametrize(
    ("before", "after", "outcome"),
    [
        ({"kind": "b"}, {"kind": "c"}, "passed"),
        ({"kind": "b"}, {}, "passed"),
        ({"kind": "b"}, {"kind": "b", "rank": 3}, ["suite_change"]),
        ({"kind": "`rank"}, {"kind": "c"}, "passed"),
        ({"rank": "a; b"}, {"rank": "a; c"}, ["suite_change"]),
    ],
    ids=["another field", "one failure less", "the tightened field", "a field's name in a value", "a semicolon"],
)
def test_only_the_tightened_fields_own_failure_can_mask(project, before, after, outcome):
    settings = {"checks": CHECKS, "report": {"include_raw_outputs": True}, **GATE}
    base = base_of(project, before={"c0": before}, **settings)
    project.suite(cases([0], expected={"kind": "a", "rank_in": [2]}) + cases(range(1, 10)), **settings)
    app(project, c0=after)
    assert verdicts(project, base)[1] == outcome


def test_each_failure_is_found_again_in_a_redacted_detail(project):
    project.suite(cases([0], checks=["expected_fields"]))
    app(project, {"kind": "ann@example.com", "rank": 3})
    project.commit()
    (check,) = project.run("--no-baseline").attempt("c0")["checks"]
    told = {check["parts"][part]: check["detail"][start:end] for start, end, part in check["spans"]}
    assert list(told) == ["kind", "rank_in"]
    assert "; ".join(told.values()) == check["detail"]
    assert "ann@" not in check["detail"]
