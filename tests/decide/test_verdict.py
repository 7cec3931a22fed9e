from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalveto.formats.config import Threshold
from tests.support.runs import decided, outcomes
from tests.support.tickets import app_that, cases, compared

DROP = {"overall_pass_rate": {"maximum_drop_from_baseline": 0.1}}
HALF = Threshold(maximum_drop_from_baseline=0.5)


def test_a_drop_from_80_to_70_percent_is_within_a_limit_of_a_tenth(project):
    before, after = {"wrong": ["c0", "c1"]}, {"wrong": ["c0", "c1", "c2"]}
    result = compared(project, cases(10), before, after, thresholds=DROP)
    assert (result.code, result.report["regressed"]) == (0, ["c2"])
    project.suite(cases(10), thresholds={"overall_pass_rate": {"maximum_drop_from_baseline": 0, "minimum": 0.75}})
    result = project.run("--baseline", "HEAD")
    assert result.rules == ["overall_pass_rate", "overall_pass_rate"]


def test_a_relative_drop_of_a_rate_is_told_in_the_unit_of_its_limit(project):
    limit = {"overall_pass_rate": {"maximum_relative_drop": 0.05}}
    result = compared(project, cases(5), {"wrong": ["c0"]}, {"wrong": ["c0", "c1"]}, thresholds=limit)
    assert result.report["reasons"][0]["detail"] == (
        "overall_pass_rate fell by 20.0 points (80.0% to 60.0%, by 25.0% of its value); the limit is 5.0%"
    )


def test_a_drop_quotes_only_rates_that_the_table_has(project):
    def reason(**after):
        result = compared(project, cases(10), {"wrong": ["c0"]}, after, thresholds=DROP)
        return result.report["candidate"]["metrics"]["overall_pass_rate"], result.report["reasons"][0]["detail"]

    said = "overall_pass_rate fell by 30.0 points{}; the limit is 10.0 points"
    assert reason(wrong=["c0", "c1", "c2", "c3"]) == (0.6, said.format(" (90.0% to 60.0%)"))

    passing, lost = outcomes([True], [True]), outcomes([True], [False], [True] * 12, [False] * 12)
    lucky = outcomes([False], [True], [False, True], [True, False])
    report = decided(
        [lucky] + [lost] * 3 + [passing] * 6, {"overall_pass_rate": Threshold(**DROP["overall_pass_rate"])}
    )
    assert [side.metrics["overall_pass_rate"] for side in (report.baseline, report.candidate)] == [0.9, 0.7]
    assert report.reasons[0].detail == said.format(
        ", not counting 1 case whose change is unclear (all planned attempts give 90.0% to 70.0%)"
    )


def test_a_critical_failure_is_a_veto_whatever_the_averages_and_the_baseline_say(project):
    suite = cases(30)
    suite[0]["critical"] = True
    thresholds = DROP | {"critical_failures": {"maximum": 5}}
    result = compared(project, suite, {"wrong": ["c0"]}, {"wrong": ["c0"]}, thresholds=thresholds)
    assert (result.code, result.rules, result.report["critical_vetoes"]) == (1, ["critical_failures"], ["c0"])


def test_an_error_is_not_a_failure_and_stays_in_every_denominator(project):
    project.write("evals/schema.json", '{"type": "object"}')
    suite = cases(4, checks=["valid_schema", "expected_fields"], tags=["core"])
    result = compared(
        project, suite, None, {"raises": ["c0"], "wrong": ["c1"]}, checks={"valid_schema": {"schema": "schema.json"}}
    )
    metrics = result.report["candidate"]["metrics"]
    assert [metrics[name] for name in ("execution_rate", "schema_validity", "overall_pass_rate")] == [0.75, 0.75, 0.5]
    assert [result.case(id_)["candidate"]["status"] for id_ in ("c0", "c1")] == ["error", "failed"]
    assert result.attempt("c0")["error"].startswith("RuntimeError: [text withheld] (app.py:")
    assert result.rules == ["regressed_cases"]


def test_cases_where_the_baseline_errored_offset_no_regression(project):
    result = compared(project, cases(10), {"raises": ["c0", "c1"]}, {"wrong": ["c2"]}, thresholds=DROP)
    assert (result.code, result.report["uncompared"], result.report["fixed"]) == (1, ["c0", "c1"], [])


def test_a_baseline_that_errors_on_most_cases_is_incomplete(project):
    result = compared(project, cases(3), {"raises": ["c0", "c1"]})
    assert (result.code, result.rules) == (3, ["baseline"])


def test_a_field_regresses_though_the_baseline_fails_another(project):
    suite = cases(2, expected={"label": "yes", "urgent": True})
    before = {"other": {"c0": {"label": "yes", "urgent": False}, "c1": "no JSON"}}
    after = {"other": {"c0": {"label": "no", "urgent": True}, "c1": {"label": "no", "urgent": True}}}
    assert compared(project, suite, before, after).report["regressed"] == ["c0"]


@pytest.mark.parametrize("thresholds", [{}, DROP, {"regressed_cases": {"maximum": 3}}])
def test_without_a_baseline_or_a_minimum_any_failed_case_blocks(project, thresholds):
    project.suite(cases(30), thresholds=thresholds)
    app_that(project, wrong=["c3"])
    result = project.run()
    assert (result.code, result.rules, result.report["baseline"]) == (1, ["failed_cases"], None)


def test_an_advisory_check_decides_nothing(project):
    checks = {"short": {"type": "regex", "pattern": "^x$", "advisory": True}}
    result = compared(project, cases(1, checks=["expected_fields", "short"], critical=True), checks=checks)
    assert (result.code, list(result.failures("c0"))) == (0, ["short"])


def test_a_quarantined_case_runs_and_decides_nothing_until_its_date(project):
    suite = cases(2)
    suite[0] |= {"critical": True, "quarantine": {"until": "2999-01-01", "reason": "flaky"}}
    result = compared(project, suite, None, {"wrong": ["c0"]})
    assert (result.code, result.report["quarantined"], result.case("c0")["candidate"]["status"]) == (
        0,
        ["c0"],
        "failed",
    )
    assert project.run("--baseline", "HEAD", "--case", "c0").code == 3
    suite[0]["quarantine"]["until"] = "2020-01-01"
    project.suite(suite)
    assert project.run("--baseline", "HEAD").report["critical_vetoes"] == ["c0"]


@given(
    st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=40),
    st.integers(0, 100),
    st.integers(0, 100),
    st.booleans(),
)
def test_the_gate_is_whole_number_arithmetic_for_an_app_that_always_answers_the_same(pairs, minimum, drop, confirm):
    threshold = Threshold(minimum=minimum / 100, maximum_drop_from_baseline=drop / 100)
    results = [outcomes([b], [a], [b] * 4 * (confirm and a != b), [a] * 4 * (confirm and a != b)) for b, a in pairs]
    report = decided(results, {"overall_pass_rate": threshold})
    before, after = (sum(side) for side in zip(*pairs, strict=True))
    holds = Fraction(after, len(pairs)) >= Fraction(minimum, 100) and 100 * (before - after) <= drop * len(pairs)
    assert report.verdict == ("blocked" if not holds else "passed" if before or after else "incomplete")
    assert report.regressed == [f"c{at}" for at, (b, a) in enumerate(pairs) if b and not a]
    assert report.fixed == [f"c{at}" for at, (b, a) in enumerate(pairs) if a and not b]


@pytest.mark.parametrize(
    ("thresholds", "verdict"),
    [
        pytest.param({"rare_pass_rate": Threshold(minimum=1)}, "blocked", id="another tag's minimum"),
        pytest.param({"rare_pass_rate": HALF}, "blocked", id="another tag's drop limit"),
        pytest.param({"overall_pass_rate": Threshold(minimum=0.1)}, "blocked", id="a minimum"),
        pytest.param({"execution_rate": HALF}, "blocked", id="another metric's drop limit"),
        pytest.param({"core_pass_rate": HALF, "regressed_cases": Threshold(maximum=0)}, "blocked", id="both limits"),
        pytest.param({"core_pass_rate": HALF}, "passed", id="its own tag's drop limit"),
        pytest.param({"overall_pass_rate": HALF}, "passed", id="a drop limit for all"),
        pytest.param({"regressed_cases": Threshold(maximum=1)}, "passed", id="a number of regressions"),
    ],
)
def test_only_a_limit_on_its_own_loss_tolerates_a_regression(thresholds, verdict):
    sides = [outcomes([True], [False]), outcomes([True], [True]), outcomes([True], [True])]
    assert decided(sides, thresholds, lambda at: {"tags": ("rare" if at == 2 else "core",)}).verdict == verdict


def test_without_a_baseline_a_minimum_speaks_only_for_its_own_cases(project):
    suite = cases(2) + cases(4, tags=["hard"])[2:]
    project.suite(suite, thresholds={"hard_pass_rate": {"minimum": 0.5}})
    app_that(project, wrong=["c3"])
    assert project.run().code == 0
    app_that(project, raises=["c0"])
    assert project.run().rules == ["failed_cases"]


def test_fixes_that_offset_regressions_leave_both_counts_in_the_headline(project):
    result = compared(project, cases(10), {"wrong": ["c0", "c1"]}, {"wrong": ["c2", "c3", "c4"]}, thresholds=DROP)
    assert "Evals passed: 3 tolerated regressions, 2 cases fixed" in result.stdout


def test_failing_a_further_check_is_a_loss_under_a_drop_limit(project):
    suite = cases(20, checks=["expected_fields", "no_sensitive_data"])
    failing = [f"c{at}" for at in range(8)]
    leaking = {name: {"label": "no", "card": "4111 1111 1111 1111"} for name in failing}
    result = compared(project, suite, {"wrong": failing}, {"other": leaking}, thresholds=DROP)
    [reason] = result.report["reasons"]
    assert (result.code, reason["cases"]) == (1, failing)
    assert "8 failing cases failed a further check" in reason["detail"]
    assert "has a new failure in 8 of 8 runs, against 0 of 8 before" in result.stdout


def test_a_run_in_which_no_case_passes_on_either_side_compared_nothing(project):
    everything = {"wrong": ["c0", "c1", "c2"]}
    result = compared(project, cases(3), everything, everything)
    assert (result.code, result.rules) == (3, ["cases"])


def test_an_exception_on_both_sides_blocks_only_where_the_suite_sets_an_execution_rate(project):
    assert compared(project, cases(3), {"raises": ["c0"]}, {"raises": ["c0"]}).code == 0
    project.suite(cases(3), thresholds={"execution_rate": {"minimum": 1}})
    assert project.run("--baseline", "HEAD").rules == ["execution_rate"]


def test_a_drop_limit_is_not_skipped_because_the_baseline_crashes_on_all_its_cases(project):
    suite = cases(4) + cases(5, tags=["safety"])[4:]
    limit = {"safety_pass_rate": {"maximum_drop_from_baseline": 0}}
    result = compared(project, suite, {"raises": ["c4"]}, {"wrong": ["c4"]}, thresholds=limit)
    assert (result.code, result.rules) == (3, ["safety_pass_rate"])


def test_without_a_baseline_one_mishap_is_no_failed_case(project):
    app = """
        seen = set()
        async def answer(text):
            if text == "c0" and not seen:
                seen.add(text)
                raise ValueError("once")
            return {"label": "yes"}
    """
    project.suite(cases(3))
    project.write("app.py", app)
    result = project.run()
    assert (result.code, result.case("c0")["candidate"]["status"]) == (0, "error")
    project.commit()
    assert project.cli("accept").code == 0
