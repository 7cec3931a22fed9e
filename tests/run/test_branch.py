"""A branch is red while it holds a regression that no one approved, and only then."""

import json

import pytest

from tests.support.asking import Asking
from tests.support.github_team import APPROVE, CASES, case

MANY = CASES + [case(f"c{number}") for number in range(95)]
DROP = {"overall_pass_rate": {"maximum_drop_from_baseline": 0.02}}
pytestmark = pytest.mark.slow

either_cache = pytest.mark.parametrize("cache", [{}, {"cache_mode": "none"}], ids=["cached", "no cache"])


def begin(team, *wrong, cases=CASES, **sections):
    team.sections = sections
    team.app(*wrong)
    team.suite(cases=cases)
    team.accept(team.project.commit())
    return team.land()


def pushed(team, *wrong, **options):
    team.app(*wrong)
    commit = team.land()
    result = team.on_main(**options)
    result.commit = commit
    return result


def merged(team, *wrong, approve=False, **options):
    team.app(*wrong)
    team.propose()
    result = team.run()
    if approve:
        assert result.code == 1, result.text
        result = team.label()
    assert result.code == 0, result.text
    return team.merge(**options)


def blame(result):
    return [reason["detail"] for reason in result.report["reasons"] if reason["rule"] == "unapproved"]


@either_cache
def test_an_approved_trade_off_leaves_main_green_and_later_changes_unwarned(team, cache):
    begin(team)
    result = merged(team, "refund", approve=True, **cache)
    assert (result.code, result.report["policy"]["approved_by"]) == (0, "maintainer"), result.text
    team.project.write("notes.txt", "A remark.")
    team.propose()
    result = team.run()
    assert (result.code, result.report["warnings"]) == (0, []), result.text
    for result in (team.merge(**cache), team.on_main("schedule", **cache)):
        assert (result.code, result.report["warnings"]) == (0, []), result.text


@either_cache
def test_a_push_that_undoes_a_fix_keeps_main_red_until_it_is_mended(team, cache):
    begin(team, "refund", "login")
    assert merged(team, **cache).code == 0
    undone = pushed(team, "refund", **cache)
    named = [f"commit `{undone.commit[:7]}` broke 1 case, and no one approved that"]
    assert (undone.code, undone.report["regressed"], blame(undone)) == (1, ["refund"], named), undone.text
    team.project.write("notes.txt", "A remark.")
    for result in (pushed(team, "refund", **cache), team.on_main("schedule", **cache)):
        assert (result.code, result.report["regressed"]) == (1, ["refund"]), result.text
        assert undone.commit[:7] in blame(result)[0]
    assert pushed(team, **cache).code == 0


@either_cache
def test_an_approval_does_not_cover_a_later_break_of_the_same_case(team, cache):
    begin(team)
    assert [merged(team, "refund", approve=True, **cache).code, merged(team, **cache).code] == [0, 0]
    assert [pushed(team, "refund", **cache).code, pushed(team, "refund", **cache).code] == [1, 1]


def test_a_push_of_several_commits_gives_a_bisect_command_that_names_the_culprit(team):
    before = begin(team)
    team.app("refund")
    culprit = team.project.commit()
    result = pushed(team, "refund")
    command = f"evalveto bisect --case refund --good {before[:12]}"
    assert (result.code, f"`{command}`" in result.job.summary) == (1, True), result.job.summary
    assert culprit[:7] in team.project.cli(*command.split()[1:], env=team.env).stdout


def test_the_first_push_after_an_acceptance_is_named_and_owes_nothing_to_its_approval(team):
    begin(team)
    team.accept(team.land())
    assert merged(team, approve=True).report["suite_changes"][0]["approved"]
    result = pushed(team, "refund")
    assert blame(result) == [f"commit `{result.commit[:7]}` broke 1 case, and no one approved that"]
    assert result.report["policy"]["approved_by"] is None


def test_a_first_suite_with_a_failing_case_leaves_main_green(team):
    team.app("refund")
    team.land()
    team.suite()
    team.propose()
    assert [team.run().code, team.merge().code, pushed(team, "refund").code] == [0, 0, 0]
    assert [pushed(team, "refund", "login").code, pushed(team, "refund", "login").report["regressed"]] == [1, ["login"]]


@pytest.mark.parametrize("thresholds", [DROP, {"regressed_cases": {"maximum": 2}}], ids=["drop", "count"])
def test_what_each_check_tolerated_does_not_add_up_to_a_red_main(team, thresholds):
    begin(team, "c0", "c1", "c2", "c3", cases=MANY, thresholds=thresholds)
    codes = [merged(team, *wrong).code for wrong in ((), ("c0", "c1"), ("c0", "c1", "c2", "c3"))]
    assert codes == [0, 0, 0]


def test_direct_pushes_that_each_stay_within_a_limit_do_add_up(team):
    begin(team, cases=MANY, thresholds=DROP)
    assert [pushed(team, "c0", "c1").code, pushed(team, "c0", "c1", "c2").code] == [0, 1]


def test_an_approval_does_not_use_up_a_drop_limit_for_later_changes(team):
    begin(team, cases=MANY, thresholds=DROP)
    traded = ("c0", "c1", "c2", "c3")
    assert [merged(team, *traded, approve=True).code, merged(team, *traded, "c4").code] == [0, 0]
    team.app(*traded, "c4", "c5", "c6")
    team.propose()
    assert team.run().code == 1, "what no one approved still adds up"


def test_a_case_outside_the_quick_profile_that_broke_turns_main_red(team):
    begin(team, profiles={"quick": {"tags": ["core"]}})
    result = merged(team, "refund", "typo", approve=True)
    assert result.code == 1, result.text
    assert [reason["cases"] for reason in result.report["reasons"]] == [["typo"], ["typo"]]


@pytest.mark.parametrize("labeller", [None, "helper[bot]"], ids=["no label", "a bot's label"])
def test_a_blocked_pull_request_that_is_merged_anyway_turns_main_red(team, labeller):
    begin(team)
    team.app("refund")
    team.propose()
    assert team.run().code == 1
    if labeller:
        team.pull.label(APPROVE, labeller)
    assert team.merge().code == 1


def test_a_new_case_for_a_bug_that_main_has_does_not_turn_it_red(team):
    begin(team)
    pushed(team, "shipping")
    team.suite(cases=[*CASES, case("shipping")])
    assert [merged(team, "shipping").code, pushed(team, "shipping").code] == [0, 0]


def test_an_acceptance_settles_what_came_before_it(team):
    begin(team)
    broken = pushed(team, "refund")
    team.accept(broken.commit)
    assert [broken.code, pushed(team, "refund").code, pushed(team, "refund").code] == [1, 0, 0]


@either_cache
def test_a_push_of_ignored_paths_makes_no_call_unless_main_is_red(team, cache):
    begin(team, app={"python": "app:answer", "ignore": ["*.md"]})
    team.project.write("README.md", "Words.")
    result = pushed(team, **cache)
    assert (result.code, result.calls) == (0, []), result.text
    assert pushed(team, "refund", **cache).code == 1
    team.project.write("README.md", "More words.")
    assert pushed(team, "refund", **cache).code == 1


class Spender:
    def __init__(self, team):
        self.team = team
        app = {"python": "app:answer", "reply": {"counters": "n"}}
        team.sections = {"app": app, "thresholds": {"counters.searches": {"maximum_relative_increase": 0.2}}}
        self.spend(100)
        team.suite()
        team.accept(team.project.commit())
        team.land()

    def spend(self, searches):
        answer = {"route": "ok", "n": {"searches": searches}}
        self.team.project.write("app.py", f"def answer(text):\n    return {answer!r}\n")

    def pushed(self, searches, **options):
        self.spend(searches)
        self.team.land()
        return self.team.on_main(**options)

    def proposed(self, searches):
        self.spend(searches)
        self.team.propose()
        return self.team.run().code


@either_cache
def test_a_rise_in_spending_is_red_unless_an_approval_covers_its_size(team, cache):
    spender = Spender(team)
    risen = spender.pushed(200, **cache)
    assert (risen.code, "no one approved the change in `counters.searches`" in blame(risen)[0]) == (1, True)
    assert [spender.pushed(searches, **cache).code for searches in (200, 100)] == [1, 0]
    assert [spender.proposed(200), team.label().code, team.merge(**cache).code] == [1, 0, 0]
    assert [team.on_main("schedule", **cache).code, spender.proposed(200), team.merge(**cache).code] == [0, 0, 0]
    assert [spender.pushed(900, **cache).code for _ in range(2)] + [team.on_main("schedule", **cache).code] == [1, 1, 1]


def scoring(team, *scores):
    """The first cases get these scores, and the others of ten get 5."""
    team.project.write("app.py", f"def answer(text):\n    return str([*{scores!r}, *[5] * 10][int(text[1:])])\n")


def begin_scoring(team):
    team.project.write(
        "evals/judge.py", "def grade(asked):\n    return {'score': int(asked['output']), 'reason': 'So.'}\n"
    )
    team.project.write("evals/tone.md", "# Tone\n\nIs it polite?\n")
    team.project.suite(
        [{"id": f"c{at}", "input": f"c{at}", "checks": ["tone"]} for at in range(10)],
        judge={"python": "judge.py:grade", "rubric": "tone.md", "scale": [1, 5], "minimum_case_score": 2},
        thresholds={"judge_score": {"maximum_drop_from_baseline": 0.25}},
    )
    scoring(team)
    team.accept(team.project.commit())
    team.land()


def test_the_change_that_tips_a_score_over_its_limit_is_blocked(team):
    begin_scoring(team)
    scoring(team, 4, 4)
    team.propose()
    assert [team.run().code, team.merge().code] == [0, 0]
    scoring(team, 4, 4, 4, 4)
    team.propose()
    assert [team.run().code, team.label().code, team.merge().code, team.on_main("schedule").code] == [1, 0, 0, 0]


@either_cache
def test_an_approved_decline_covers_no_later_one(team, cache):
    begin_scoring(team)
    scoring(team, *[4] * 5)
    team.propose()
    assert [team.run().code, team.label().code, team.merge(**cache).code] == [1, 0, 0]
    codes = []
    for scores in ([4] * 5, [2] * 10, [2] * 10):
        scoring(team, *scores)
        team.land()
        codes.append((team.on_main(**cache).code, team.on_main("schedule", **cache).code))
    assert codes == [(0, 0), (1, 1), (1, 1)]
    team.on_main("workflow_dispatch", {"mode": "accept"}, **cache)
    assert "judge_score fell by 3.00" in team.github.pulls[-1].body


def test_an_approved_rise_that_was_taken_back_covers_no_new_one(team):
    spender = Spender(team)
    assert [spender.proposed(200), team.label().code, team.merge().code, spender.pushed(100).code] == [1, 0, 0, 0]
    assert [spender.proposed(200), team.merge().code, team.on_main("schedule").code] == [1, 1, 1]


def test_small_rises_still_add_up_after_an_approved_one(team):
    spender = Spender(team)
    assert [spender.proposed(130), team.label().code, team.merge().code] == [1, 0, 0]
    assert [spender.proposed(153), team.merge().code, spender.proposed(180)] == [0, 0, 1]


@either_cache
def test_an_approval_without_a_list_does_not_cover_an_earlier_regression(team, cache):
    begin(team)
    assert pushed(team, "login", **cache).code == 1
    team.suite(without=["typo"])
    team.propose()
    assert team.label(inputs={"comment": False}).code == 0
    assert team.merge(**cache).report["regressed"] == ["login"]


def test_a_scheduled_run_without_the_cache_does_not_reuse_a_spent_approval(team):
    begin(team)
    assert [merged(team, "refund", approve=True).code, merged(team).code, pushed(team, "refund").code] == [0, 0, 1]
    assert team.on_main("schedule", cache_mode="none").code == 1


def test_a_branch_that_is_cut_from_a_green_main_is_green(team):
    begin(team)
    merged(team, "refund", approve=True)
    team.github.push(team.project, "release")
    assert team.on_main(ref="refs/heads/release").code == 0


def test_an_earlier_regression_is_shown_beside_its_own_good_commit(team):
    begin(team, "login")
    merged(team, "refund", approve=True)
    good = team.project.git("rev-parse", "HEAD")
    pushed(team, "refund", "login")
    for result in (pushed(team, "refund", "login", cache_mode="none"), team.on_main("schedule")):
        assert (result.code, [reason["cases"] for reason in result.report["reasons"]]) == (1, [["login"], ["login"]])
        assert f"evalveto run --baseline {good[:12]} --case login\n" in result.job.summary
        assert result.report["base"] is None


@either_cache
def test_on_a_noisy_app_an_open_regression_stays_open(team, model, cache):
    app = Asking(team.project, model)
    team.env |= model.env
    model.behaviour = lambda call: 0.0 if call.system == "Guess." else 0.85 if call.text < "c6" else 1.0
    body = "return json.loads(chat(text, 'Guess.' if text in {} else 'Label it, 0.'))"
    team.accept(app.start(body.format(()), size=10))
    codes = []
    for wrong in ((), ("c1",), ("c1",), ("c1",), ("c1",), ()):
        app.app(body.format(wrong))
        team.land()
        codes.append(team.on_main(**cache).code)
    assert codes == [0, 1, 1, 1, 1, 0]


def test_closed_cases_are_approved_by_their_number_and_never_named(team):
    team.project.write("evals/closed.jsonl", json.dumps(case("hidden-one")) + "\n")
    files = ["cases.jsonl", {"path": "closed.jsonl", "closed": True}]
    team.app()
    team.project.suite(CASES, suite={"default_checks": ["expected_fields"], "case_files": files})
    team.accept(team.project.commit())
    team.land()
    result = merged(team, "hidden-one", approve=True)
    assert (result.code, "hidden-one" in json.dumps(result.report)) == (0, False), result.text
    assert merged(team).code == 0
    for result in (pushed(team, "hidden-one"), pushed(team, "hidden-one")):
        assert (result.code, "hidden-one" in result.text + result.job.summary) == (1, False), result.text


def test_shards_of_a_push_agree_with_a_whole_run(team):
    def sharded():
        first = team.github.job()
        run_id = int(first.env["GITHUB_RUN_ID"])
        for number, job in enumerate((first, team.github.job(run_id=run_id)), 1):
            assert team.run(job, {"shard": f"{number}/2"}).code == 0
        return team.run(team.github.job(run_id=run_id), {"mode": "merge"})

    begin(team, "login")
    merged(team, "refund", "invoice", approve=True)
    assert sharded().code == 0
    for _ in range(2):
        team.app("refund", "invoice", "login")
        team.land()
        result = sharded()
        assert (result.code, blame(result) != []) == (1, True), result.text


def test_a_forced_push_that_lost_its_old_tip_is_compared_with_the_baseline(team):
    begin(team)
    result = pushed(team, "refund", payload={"before": "1" * 40, "forced": True})
    assert (result.code, result.report["regressed"]) == (1, ["refund"]), result.text
