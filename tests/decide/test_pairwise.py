"""The pairwise rule: its exact chance of a false block, and simulated pull requests."""

from math import comb
from random import Random

import pytest
from msgspec.structs import replace

from evalveto.decide.pairwise import Contest, budget_for_checks
from evalveto.formats.judge import JudgeVersion
from evalveto.formats.report import Policy
from evalveto.formats.results import Preference
from evalveto.present.facts import headline
from tests.support.contests import BIASED, DECISIVE, FAIR, Change, contest
from tests.support.runs import case_of, outcomes, report_of, run_of
from tests.support.simulation import rates

OUTCOMES = {"w": "worse", "b": "better", "t": "tied", "e": "error"}
PREFERENCES = {letter: Preference(outcome) for letter, outcome in OUTCOMES.items()} | {
    letter: Preference("tied", split=True, control=control)
    for letter, control in zip("s+-", (None, "agreed", "split"), strict=True)
}


def cases_of(votes, longer_won=False):
    """A letter for each case; a capital one is new."""
    baseline, candidate = outcomes([True], [True])
    return [
        case_of(
            at,
            candidate,
            baseline,
            new=vote.isupper(),
            preferences=(replace(PREFERENCES[vote.lower()], longer_won=longer_won),),
        )
        for at, vote in enumerate(votes)
    ]


@pytest.mark.parametrize(
    ("votes", "verdict"),
    [
        ("wwwwwww", "blocked"),
        ("wwwwwww" + "t" * 90, "blocked"),
        ("wwwwwwt", "passed"),
        ("wwwwwwwb", "passed"),
        ("wwwwwwwe", "incomplete"),
        ("w" * 10 + "e", "blocked"),
        ("bbbbbbbe", "incomplete"),
        ("wwwwwwwBBBBB", "blocked"),
        ("wwwwWWW", "blocked"),
        ("++--sss", "passed"),
        ("+---sssswb", "incomplete"),
        ("----ss", "passed"),
        ("----ttt", "passed"),
    ],
)
def test_the_votes_decide(votes, verdict):
    assert report_of(run_of(cases_of(votes), pairwise="decides")).verdict == verdict


@pytest.mark.parametrize("votes", [*range(1, 40), 100, 1001, 5000])
def test_with_the_checks_share_the_chance_of_a_false_block_is_within_the_budget(votes):
    policy = Policy(pairwise="decides")
    limit = Contest(cases_of("w" * votes), policy).limit
    blocked = sum(comb(votes, lost) for lost in range(limit + 1, votes + 1))
    assert blocked / 2**votes + budget_for_checks(policy) <= policy.error_budget
    assert (blocked + comb(votes, limit)) / 2**votes > 0.0079
    assert budget_for_checks(Policy()) == budget_for_checks(Policy(pairwise="advisory")) == policy.error_budget


@pytest.mark.parametrize(
    ("votes", "longer_won", "warning"),
    [
        ("wbwbwbwb", True, "the longer answer won in 8 of 8"),
        ("www", False, "may be chance"),
        ("w" * 9 + "b", False, "in 9 cases and the new one in 1; that may be chance"),
        ("w" * 8 + "bb", False, "may be chance"),
        ("w" * 7 + "bbb", False, None),
        ("wbwbwbwb", False, None),
    ],
)
def test_warnings(votes, longer_won, warning):
    report = report_of(run_of(cases_of(votes, longer_won), pairwise="decides"))
    assert [warning in found.detail for found in report.warnings] == [True] * bool(warning)
    assert ("the judge leans to the older answers" in headline(report)) == ("chance" in (warning or ""))


def test_a_tag_that_loses_in_a_passing_run_is_named():
    cases = cases_of("w" * 10 + "wb" * 15)
    for at, case in enumerate(cases):
        case.tags = ("refunds" if at < 10 else "other",)
    report = report_of(run_of(cases, pairwise="decides"))
    [warning] = report.warnings
    assert "in the tag `refunds` the older answer in 10 cases and the new one in 0;" in warning.detail
    assert warning.cases == [case.id for case in cases[:10]]
    assert headline(report) == "passed: no regressions, but the judge leans to the older answers"


def test_a_missing_verdict_is_not_worded_as_a_win():
    [reason] = report_of(run_of(cases_of("w" * 19 + "e"), pairwise="decides")).reasons
    assert "in 19 cases and the new one in 0, and gave no verdict in 1; even with a win there," in reason.detail


@pytest.mark.parametrize(("kappa", "warns"), [(0.0, True), (0.6, False), (None, False)])
def test_a_kappa_at_chance_is_warned_of(kappa, warns):
    run = run_of(cases_of("ttt"), pairwise="decides")
    run.info.judges = [JudgeVersion(check="pairwise", model="m", rubric_digest="", kappa=kappa)]
    assert ["kappa of 0.00" in found.detail for found in report_of(run).warnings] == [True] * warns


@pytest.mark.parametrize(
    ("change", "judge", "options", "least", "most"),
    [
        pytest.param(Change(), BIASED, {}, 0, 0.015, id="reworded"),
        pytest.param(Change(noise=0), DECISIVE, {}, 0, 0.015, id="a steady app, whose repeats are no new evidence"),
        pytest.param(Change(drift=2), BIASED, {"warm": True}, 0, 0.015, id="the cache is from a better day"),
        pytest.param(Change(loss=3), BIASED, {"inherited": True}, 0, 0.015, id="inherited"),
        pytest.param(Change(loss=3), FAIR, {}, 0.97, 1, id="far worse"),
        pytest.param(Change(loss=3), FAIR, {"shards": 3, "inherited": False}, 0.97, 1, id="far worse, in shards"),
    ],
)
def test_simulated_pull_requests(change, judge, options, least, most):
    random = Random(0)
    assert least <= rates(contest(7, change, judge, random, **options) for _ in range(200))[0] <= most
