"""The rule's rates on simulated pull requests, and the runs that it asks for on real ones."""

from random import Random

import pytest

from evalveto.core.errors import Incomplete
from evalveto.formats.config import Threshold
from evalveto.formats.results import Attempt, CheckResult
from tests.support.project import public_data
from tests.support.runs import ATTEMPTS, report_of
from tests.support.simulation import (
    CONFIGS,
    TWO_POINTS,
    block_rate,
    harmless,
    inherited,
    own,
    pass_chances,
    play,
    pull_request,
    steady_cases_now_pass,
    thin_decline,
)
from tests.support.tickets import calls, cases, compared

WAVERING = """
import collections
calls = collections.Counter()
async def answer(text):
    calls[text] += 1
    wrong = text == "c0" or (text in ("c1", "c2") and calls[text] == 1)
    return {"label": "no" if wrong else "yes"}
"""
DECLINES = {
    "five cases broke": steady_cases_now_pass(5, 0),
    "every case passes 10% less often": thin_decline(0.1),
    "30 cases fail 30% of the time": steady_cases_now_pass(30, 0.7),
    "5 cases fail half the time": steady_cases_now_pass(5, 0.5),
}


@pytest.fixture(scope="module")
def chances():
    return pass_chances(public_data("cruxeval-results/gpt-4-0613+cot_temp0.2_output.json"))


@pytest.mark.parametrize("config", CONFIGS)
def test_a_harmless_change_passes_at_a_bounded_price(chances, config):
    blocked, price = block_rate(harmless(), chances, Random(1), 100, config=CONFIGS[config])
    assert blocked <= 0.01
    assert price <= 2.3


@pytest.mark.parametrize("config", ["bare", "README"])
@pytest.mark.parametrize("change", DECLINES)
def test_a_decline_blocks(chances, change, config):
    assert block_rate(DECLINES[change], chances, Random(1), 20, config=CONFIGS[config])[0] >= 0.85


@pytest.mark.parametrize(
    "options", [{"warm": True}, {"shards": 3}, {"attempts": 3}], ids=["cached", "sharded", "three attempts"]
)
def test_the_rates_hold_however_the_run_is_made(chances, options):
    assert block_rate(harmless(), chances, Random(1), 40, **options)[0] == 0
    assert block_rate(thin_decline(0.15), chances, Random(1), 10, **options)[0] == 1


@pytest.mark.parametrize("change", list(DECLINES)[1:])
def test_a_decline_blocks_only_the_change_that_brought_it(chances, change):
    assert block_rate(inherited(DECLINES[change]), chances, Random(1), 10)[0] == 0
    assert block_rate(own(DECLINES[change]), chances, Random(1), 10)[0] >= 0.8


def test_more_cases_and_more_limits_do_not_multiply_the_false_blocks():
    coins, limits = [0.5, 0.9, 0.97, 1] * 25, {f"t{tag}_pass_rate": TWO_POINTS for tag in range(10)}
    tagged = {"config": lambda *_: limits, "fields": lambda at: {"tags": (f"t{at % 11}",)}}
    assert block_rate(harmless(), coins, Random(1), 40, **tagged)[0] == 0
    assert block_rate(harmless(3000), coins, Random(1), 3)[0] == 0


def test_a_decline_within_the_limit_is_tolerated_and_told():
    played = pull_request(
        ([1] * 400, [0.95] * 400),
        Random(1),
        lambda *_: {"overall_pass_rate": Threshold(maximum_drop_from_baseline=0.1)},
    )
    report = report_of(played.run)
    assert (report.verdict, [warning.rule for warning in report.warnings]) == ("passed", ["decline"])
    assert report.gates[1].value == pytest.approx(-0.05, abs=0.02)


@pytest.mark.parametrize(("others", "verdict"), [(0.95, "passed"), (0.75, "blocked")])
def test_a_clear_rise_in_the_other_cases_counts_against_a_drop(others, verdict):
    sides = [1] * 20 + [0.75] * 380, [0] * 20 + [others] * 380
    assert pull_request(sides, Random(1), CONFIGS["README"]).verdict.outcome == verdict
    assert pull_request(sides, Random(1)).verdict.outcome == "blocked"


def test_a_cached_outage_is_replaced_and_hides_nothing():
    def attempt(call):
        return ATTEMPTS[call.side == "baseline" or call.case != 3]

    report = report_of(play(20, attempt, cached=lambda call: ATTEMPTS[call.case > 9]).run)
    assert (report.regressed, report.flaky, report.baseline.metrics["overall_pass_rate"]) == (["c3"], [], 1)


def test_one_cached_failure_hides_no_regression():
    def attempt(call):
        return ATTEMPTS[call.side == "baseline" or call.case != 3]

    for batch in (0, 4):
        played = play(20, attempt, cached=lambda call: ATTEMPTS[call.case != 3], confirm_attempts=batch)
        assert report_of(played.run).regressed == ["c3"], f"batch {batch}"


def scored(score):
    check = CheckResult("fair", "passed", "", score=score)
    return Attempt(output=None, error=None, retries=0, status="passed", checks=(check,))


@pytest.mark.parametrize("shards", [1, 3])
def test_a_score_that_moves_within_passing_cases_goes_through_the_rule_too(shards):
    def verdict(score):
        limit = {"judge_score": Threshold(maximum_drop_from_baseline=0)}
        return play(30, lambda call: scored(score(call)), limit, shards=shards, judged_checks=["fair"]).verdict.outcome

    random = Random(1)
    assert {verdict(lambda call: random.choice([4, 5, 5, 5])) for _ in range(10)} == {"passed"}
    assert verdict(lambda call: 4 if (call.side, call.case) == ("candidate", 7) else 5) == "blocked"
    assert verdict(lambda call: random.choice([4, 5] if call.side == "candidate" else [4, 5, 5, 5, 5, 5])) == "blocked"


def test_only_cases_that_did_not_pass_run_again_on_both_sides_and_every_run_is_reported(project):
    result = compared(project, cases(4), {"wrong": ["c1", "c2"]}, {"wrong": ["c0", "c2"]})
    made = calls(project)
    assert [(made.count(("baseline", name)), made.count(("candidate", name))) for name in ("c0", "c1", "c2", "c3")] == [
        (times, times) for times in (9, 9, 2, 1)
    ]
    assert (result.report["regressed"], result.report["fixed"], result.report["flaky"]) == (["c0"], ["c1"], [])
    assert len(result.case("c0")["baseline"]["confirmations"]) == 8
    assert "0/8 against 8/8" in result.stdout


def test_no_confirming_attempts_switches_it_off(project):
    result = compared(project, cases(3), None, {"wrong": ["c0"]}, generation={"confirm_attempts": 0})
    assert (result.report["regressed"], len(calls(project))) == (["c0"], 6)


def test_confirming_runs_bear_on_the_comparison_but_not_on_rates_or_vetoes(project):
    suite = cases(10)
    suite[1]["tags"], suite[2]["critical"] = ["rare"], True
    compared(project, suite, thresholds={"overall_pass_rate": {"minimum": 0.7, "maximum_drop_from_baseline": 0.1}})
    project.write("app.py", WAVERING)
    result = project.run("--baseline", "HEAD")
    assert (result.report["regressed"], result.report["flaky"]) == (["c0"], ["c1", "c2"])
    assert result.report["candidate"]["metrics"]["overall_pass_rate"] == 0.7
    assert (result.rules, result.report["critical_vetoes"]) == (["critical_failures"], ["c2"])
    assert "failed 1 of 5 runs, and 0 of 5 on the baseline" in result.stdout
    assert "quarantine the case" in result.stdout
    assert (result.report["noisy_tags"], "(noise)" in result.stdout) == (["rare"], True)


def test_a_case_that_always_fails_has_regressed_though_by_a_different_check_each_time(project):
    suite = cases(1, expected={"label": "yes", "urgent": True})
    compared(project, suite, {"other": {"c0": suite[0]["expected"]}})
    app = """
        import itertools
        answers = itertools.cycle([{"label": "no", "urgent": True}, {"label": "yes", "urgent": False}])
        async def answer(text):
            return next(answers)
    """
    project.write("app.py", app)
    assert project.run("--baseline", "HEAD").report["regressed"] == ["c0"]


def test_a_baseline_that_stops_starting_during_the_further_runs_clears_nothing():
    stopped = Attempt(output=None, error="won't start", retries=0, fault="start", status="error", checks=())

    def attempt(call):
        if call.side == "baseline":
            return ATTEMPTS[True] if call.purpose == "planned" else stopped
        return ATTEMPTS[call.case != 3]

    with pytest.raises(Incomplete, match="passed cases at first"):
        play(20, attempt)


@pytest.mark.parametrize(
    ("broken", "wavers", "policy", "least", "most"),
    [
        (150, False, {}, 2, 2),
        (99, False, {}, 4, 12),
        (150, True, {}, 4, 12),
        (150, False, {"confirm_attempts": 5}, 5, 12),
    ],
    ids=["many", "too few", "one wavers", "another setting"],
)
def test_many_steady_regressions_bear_each_other_out(broken, wavers, policy, least, most):
    def attempt(call):
        lapses = wavers and call.case == 199 and call.purpose == "planned"
        return ATTEMPTS[not (call.side == "candidate" and (call.case < broken or lapses))]

    run = play(200, attempt, **policy).run
    assert least <= len(run.cases[0].candidate.confirmations) <= most
    assert report_of(run).regressed == [case.id for case in run.cases[:broken]]


def test_many_fixes_do_not_bear_out_a_regression():
    def attempt(call):
        if call.case < 150:
            return ATTEMPTS[call.side == "candidate"]
        return ATTEMPTS[not (call.case == 199 and call.side == "candidate" and call.attempt < 2)]

    report = report_of(play(200, attempt).run)
    assert (report.verdict, len(report.fixed)) == ("passed", 150)
