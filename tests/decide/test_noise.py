from random import Random

import pytest

from evalveto.formats.config import Threshold
from tests.support.project import public_data
from tests.support.runs import decided, outcomes
from tests.support.simulation import OVERALL, TWO_POINTS, block_rate, broken, pass_chances, unchanged
from tests.support.tickets import calls, cases, compared

WAVERING = """
import collections
calls = collections.Counter()
async def answer(text):
    calls[text] += 1
    wrong = text == "c0" or (text in ("c1", "c2") and calls[text] == 1)
    return {"label": "no" if wrong else "yes"}
"""


def test_only_changed_cases_run_again_on_both_sides_and_every_run_is_reported(project):
    result = compared(
        project, cases(4), {"wrong": ["c1", "c2"]}, {"wrong": ["c0", "c2"]}, generation={"confirm_attempts": 4}
    )
    made = calls(project)
    assert [made.count((side, f"c{at}")) for at in range(4) for side in ("baseline", "candidate")] == [5] * 4 + [1] * 4
    assert (result.report["regressed"], result.report["fixed"], result.report["flaky"]) == (["c0"], ["c1"], [])
    assert len(result.case("c0")["baseline"]["confirmations"]) == 4
    assert "0/4 against 4/4" in result.stdout


def test_confirming_runs_bear_on_the_comparison_but_not_on_rates_or_vetoes(project):
    suite = cases(10)
    suite[2]["critical"] = True
    thresholds = {"overall_pass_rate": {"minimum": 0.7, "maximum_drop_from_baseline": 0.1}}
    compared(project, suite, generation={"confirm_attempts": 4}, thresholds=thresholds)
    project.write("app.py", WAVERING)
    result = project.run("--baseline", "HEAD")
    assert (result.report["regressed"], result.report["flaky"]) == (["c0"], ["c1", "c2"])
    assert result.report["candidate"]["metrics"]["overall_pass_rate"] == 0.7
    assert (result.rules, result.report["critical_vetoes"]) == (["critical_failures"], ["c2"])


def test_a_case_that_always_fails_has_regressed_though_by_a_different_check_each_time(project):
    suite = cases(1, expected={"label": "yes", "urgent": True})
    compared(project, suite, {"other": {"c0": suite[0]["expected"]}}, generation={"confirm_attempts": 4})
    app = """
        import itertools
        answers = itertools.cycle([{"label": "no", "urgent": True}, {"label": "yes", "urgent": False}])
        async def answer(text):
            return next(answers)
    """
    project.write("app.py", app)
    assert project.run("--baseline", "HEAD").report["regressed"] == ["c0"]


def test_many_cases_that_each_got_a_little_worse_block_together():
    steady = [outcomes([True], [True])] * 80
    worse = outcomes([True], [False], [True] * 4, [True, True, True, False])
    unlucky = outcomes([True], [False], [True] * 4, [True] * 4)
    limit = {"overall_pass_rate": Threshold(maximum_drop_from_baseline=0.05)}
    assert decided(steady + [worse] * 10, limit).verdict == "blocked"
    assert decided(steady + [unlucky] * 10, limit).verdict == "passed"


@pytest.mark.parametrize("model", ["gpt-3.5-turbo-0613+cot", "gpt-4-0613+cot"])
def test_the_noisiest_real_models_meet_the_targets(model):
    chances = pass_chances(public_data(f"cruxeval-results/{model}_temp0.2_output.json"))
    false_blocks, _ = block_rate(unchanged, chances, Random(1), 300, thresholds=OVERALL)
    caught, calls_made = block_rate(broken(5), chances, Random(1), 300, thresholds=OVERALL)
    assert false_blocks <= 0.03
    assert caught >= 0.97
    assert calls_made <= 1.8


def test_gating_ten_tags_does_not_multiply_the_false_blocks():
    chances = pass_chances(public_data("cruxeval-results/gpt-4-0613+cot_temp0.2_output.json"))
    thresholds = OVERALL | {f"t{tag}_pass_rate": TWO_POINTS for tag in range(10)}
    false_blocks, _ = block_rate(
        unchanged, chances, Random(1), 300, thresholds=thresholds, fields=lambda at: {"tags": (f"t{at % 10}",)}
    )
    assert false_blocks <= 0.03
