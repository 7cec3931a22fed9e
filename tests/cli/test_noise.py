import re

from tests.support.tickets import app_that, cases

EVERY_TENTH = """
import collections
calls = collections.Counter()
async def answer(text):
    calls[text] += 1
    return {"label": "no" if text in ("c0", "c1", "c2") and calls[text] == 4 else "yes"}
"""
DROP = {"overall_pass_rate": {"maximum_drop_from_baseline": 0.1}}


def blocked_percent(result):
    return float(re.search(r"nothing changed: ([\d.]+)%", result.stdout)[1])


def test_flaky_critical_cases_show_as_blocks_for_nothing(project):
    project.suite(cases(10, critical=True), generation={"confirm_attempts": 4})
    project.write("app.py", EVERY_TENTH)
    result = project.cli("noise")
    assert result.code == 0
    assert re.findall(r"(c\d) +9/10 +critical", result.stdout) == ["c0", "c1", "c2"]
    assert abs(blocked_percent(result) - 100 * (1 - 0.9**3)) < 4
    assert "critical_failures" in result.stdout


def test_a_steady_app_is_never_blocked_and_its_smallest_drop_is_one_past_the_limit(project):
    project.suite(cases(20), thresholds=DROP)
    app_that(project)
    result = project.cli("noise", "--runs", "2")
    assert blocked_percent(result) == 0
    assert "Smallest drop that it sees: 3 cases, or 15.0 points" in result.stdout


def test_an_app_that_does_not_run_gives_no_figures(project):
    project.suite(cases(2))
    result = project.cli("noise")
    assert (result.code, result.stdout) == (3, "")
