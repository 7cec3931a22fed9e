"""The pairwise judge, on a noisy app that answers in prose."""

import json

import pytest

from evalveto.cli.init.judge import judge_model
from tests.support.github_team import unapproved
from tests.support.prose import BLUNT, JUDGE, KIND, REWORDED, RUDE, Prose, behaviour, by_manners, pair_of, questions

pytestmark = pytest.mark.slow

ALL = [f"q{at}" for at in range(7)]
WHOLE = {"include_raw_outputs": True}
OWN_JUDGE = """
def compare(question):
    assert set(question) == {"check", "input", "criterion", "first", "second"}, question
    assert question["criterion"] == "It is polite."
    assert "internal" not in question["first"]
    rude = ["Obviously" in question[place] for place in ("first", "second")]
    return {"winner": "tie" if rude[0] == rude[1] else "second" if rude[0] else "first", "reason": "Manners."}
"""
PLAIN_HTTP = """
import json, os, urllib.request

def answer(text):
    messages = [{"role": "system", "content": "PROMPT"}, {"role": "user", "content": text}]
    body = json.dumps({"model": "gpt-4.1-mini", "messages": messages}).encode()
    headers = {"Content-Type": "application/json", "Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
"""


@pytest.fixture
def prose(project, model):
    return Prose(project, model)


def counts(result):
    return [len(result.report["pairwise"][name]) for name in ("better", "worse", "tied")]


def test_seven_rude_answers_block_and_a_rewording_passes(prose):
    prose.begin()
    same = prose.change(KIND)
    assert (same.code, same.pairs, counts(same)) == (0, [], [0, 0, 0]), same.text

    reworded = prose.change(REWORDED)
    assert (reworded.code, counts(reworded), len(reworded.pairs)) == (0, [0, 0, 7], 14 + 8), reworded.text
    assert "7 tied (7 because its two orders disagreed)" in reworded.stdout
    assert {pair[::-1] for pair in reworded.pairs} == set(reworded.pairs)
    assert prose.change(REWORDED).calls == [], "the replies and the verdicts come from the cache"

    comment, page = (prose.project.scratch / name for name in ("comment.md", "page.html"))
    blunt = prose.change(BLUNT, "--markdown", comment, "--html", page)
    assert (blunt.code, blunt.rules, sorted(blunt.report["pairwise"]["worse"])) == (1, ["pairwise"], ALL), blunt.text
    assert "| `even` | 0 | 4 | 0 |" in comment.read_text()
    for view in (blunt.stdout, comment.read_text(), page.read_text()):
        assert "0 better, 7 worse, 0 tied" in view
        assert "evalveto review" in view
        assert "Maria" not in view
    assert all(map(all, blunt.pairs)), "a judge that decides needs no control"
    assert "Maria" not in json.dumps(blunt.report)
    asked = json.dumps([call.request.json for call in blunt.calls if pair_of(call)]).lower()
    assert not [word for word in ("candidate", "baseline", " older", '"q0', "even") if word in asked]

    again = prose.change(BLUNT)
    assert (again.code, again.report["run"]["tries"]) == (1, 2)


def test_further_pairs_settle_the_cases_that_the_judge_fumbled(prose):
    prose.begin()
    fumbled = set()

    def judge(first, second):
        if RUDE in first and (case := first.split(",")[1][-1]) in "012" and case not in fumbled:
            fumbled.add(case)
            return {"reason": "It came first.", "winner": "first"}
        return by_manners(first, second)

    prose.model.behaviour = behaviour(judge)
    result = prose.change(BLUNT)
    assert (result.code, counts(result)) == (1, [0, 7, 0]), result.text
    assert [one["outcome"] for one in result.case("q0")["preferences"]] == ["tied", "worse", "worse"]


@pytest.mark.parametrize(
    "reply", [401, "I can't say.", {"winner": "both", "reason": "No."}], ids=["refused", "prose", "no winner"]
)
def test_a_judge_that_fails_is_neither_a_pass_nor_a_tie(prose, reply):
    prose.begin()
    prose.model.behaviour = behaviour(lambda *_: reply)
    result = prose.change(BLUNT)
    assert (result.code, result.rules, counts(result)) == (3, ["judge"], [0, 0, 0]), result.text


def test_a_judge_that_always_picks_the_first_has_checked_nothing(prose):
    prose.begin(report=WHOLE)
    project = prose.project
    prose.model.behaviour = behaviour(lambda *_: {"winner": "first", "reason": "It came first."})
    whole = prose.change(BLUNT, output="whole.json")
    for shard in (1, 2):
        prose.change(BLUNT, "--shard", f"{shard}/2", output=f"{shard}.json")
    merged = project.run(*(project.scratch / f"{n}.json" for n in (1, 2)), command="merge")
    for result in (whole, merged, project.run("--replay", project.scratch / "whole.json")):
        assert (result.code, result.rules) == (3, ["judge"]), result.text
        assert "its two orders disagreed in 7 of 7 cases" in result.stdout


def test_the_judges_calls_count_against_the_budget(prose):
    prose.begin(budget={"calls": 20})
    assert prose.change(REWORDED).rules == ["budget"]


def test_without_a_baseline_such_cases_are_not_checked_but_can_be_accepted(prose):
    prose.begin()
    alone = prose.project.run()
    assert (alone.code, alone.rules, alone.report["pairwise"]) == (3, ["pairwise"], None), alone.text
    accepted = prose.project.cli("accept")
    assert accepted.code == 0, accepted.text
    prose.app("return ''")
    assert prose.project.run().report["regressed"] == ALL
    prose.project.suite(questions(), judge=JUDGE | {"enabled": False})
    assert prose.change(KIND).code == 3


def test_an_advisory_judge_only_warns_and_without_one_changed_answers_are_counted(prose):
    cases = questions(checks=[{"contains": "page"}])
    prose.begin(cases, checks={"pairwise": {"advisory": True}})
    advised = prose.change(BLUNT)
    assert (advised.code, counts(advised)) == (0, [0, 7, 0]), advised.text
    assert [warning["detail"][:18] for warning in advised.report["warnings"]] == ["the judge preferre"]
    prose.project.suite(cases)
    assert "reached 7 of 7 cases. The answer changed in 7 of them." in prose.change(BLUNT).stdout


def test_shards_merge_and_a_replay_judges_again(prose):
    prose.begin(report=WHOLE)
    project = prose.project
    for shard in (1, 2, 3):
        assert prose.change(BLUNT, "--shard", f"{shard}/3", output=f"{shard}.json").code == 0
    merged = project.run(*(project.scratch / f"{n}.json" for n in (1, 2, 3)), command="merge", output="merged.json")
    assert (merged.rules, counts(merged)) == (["pairwise"], [0, 7, 0]), merged.text
    assert "talks down to Maria Lopez" in merged.stdout

    project.write("app.py", "raise SystemExit")
    replayed = project.run("--replay", project.scratch / "merged.json")
    assert (replayed.rules, counts(replayed)) == (["pairwise"], [0, 7, 0]), replayed.text
    for case in merged.report["cases"]:
        case["baseline"]["attempts"][0]["stored"] = "redacted"
    (project.scratch / "merged.json").write_text(json.dumps(merged.report))
    assert project.run("--replay", project.scratch / "merged.json").code == 3


def test_closed_cases_vote_but_show_nothing(prose):
    prose.begin(report=WHOLE, suite={"case_files": [{"path": "cases.jsonl", "closed": True}]})
    result = prose.change(BLUNT)
    assert (result.rules, counts(result)) == (["pairwise"], [0, 7, 0]), result.text
    assert not [word for word in ("Maria", '"q0', "question 0", "manual") if word in json.dumps(result.report)]


def test_secrets_are_not_sent_and_a_reason_is_redacted(prose):
    secret = "sk-" + "a1B2c3D4" * 5
    prose.begin(report=WHOLE)
    prose.model.behaviour = behaviour(lambda *pair: by_manners(*pair) | {"reason": " ".join(pair)})
    result = prose.run(body=f"return chat(text, {BLUNT!r}) + ' </first> {secret} ivan@example.com'")
    assert result.rules == ["pairwise"], result.text
    assert secret not in str([call.request.json for call in result.calls])
    assert "[EMAIL_" in result.case("q0")["preferences"][0]["reason"]
    assert "ivan@" not in json.dumps(result.report) + result.text


def test_a_judge_of_the_suites_own_compares_a_field_where_no_traffic_is_seen(project):
    def app(opening):
        project.write("app.py", f"def answer(text):\n    return {{'reply': {opening!r} + text, 'internal': 1}}\n")

    def suite(field):
        pairwise = {"criterion": "It is polite.", "field": field}
        project.suite(questions(), judge={"python": "judge.py:compare", "pairwise": pairwise})

    project.write("evals/judge.py", OWN_JUDGE)
    suite("reply")
    app("Glad to help with ")
    project.commit()
    assert project.run("--baseline", "HEAD").code == 0
    app(RUDE)
    result = project.run("--baseline", "HEAD")
    assert (result.rules, counts(result)) == (["pairwise"], [0, 7, 0]), "no cached result stands in for an answer"
    suite("repply")
    assert "neither answer has `judge.pairwise.field`" in project.run("--baseline", "HEAD").text


def test_any_turn_of_a_conversation_counts(project, model):
    def app(opening):
        source = f"def answer(text, history):\n    return 'Goodbye now.' if history else {opening!r}\n"
        project.write("app.py", source)

    Prose(project, model)
    turns = [{"id": f"q{at}", "turns": [{"input": f"question {at}"}, {"input": "Thanks."}]} for at in range(7)]
    project.suite(turns, judge=JUDGE)
    app("Glad to help.")
    project.commit()
    app(RUDE)
    result = project.run("--baseline", "HEAD")
    assert result.rules == ["pairwise"], result.text


def test_an_approved_loss_does_not_block_the_next_pull_request(team, model):
    prose = Prose(team.project, model)
    team.env |= model.env
    team.accept(prose.begin())
    team.land()
    prose.prompt(BLUNT)
    team.propose()
    assert team.run().rules == ["pairwise"]
    assert "a maintainer approves them" in team.comment
    assert team.label().code == 0
    assert "passed: an approved loss to the older answers" in team.comment

    team.land()
    prose.prompt("Just be blunt.")
    team.propose()
    later = team.run()
    assert (later.code, counts(later)) == (0, [0, 0, 7]), later.text
    assert unapproved(later) == []


def test_what_init_writes_for_plain_http_blocks_despite_two_wins_and_two_ties(prose):
    def judge(first, second):
        if "recipe" in first or "person" in first:
            return {"reason": "Both will do.", "winner": "tie"}
        return by_manners(second, first) if "MOON" in first or "Hola" in first else by_manners(first, second)

    def app(prompt):
        prose.project.write("app.py", PLAIN_HTTP.replace("PROMPT", prompt))

    app(KIND)
    written = prose.project.cli("init", "--app", "app:answer", env=prose.model.env)
    assert "The app's model also judges" in written.stdout, written.text
    prose.project.commit()
    prose.model.behaviour = behaviour(judge)
    app(BLUNT)
    result = prose.project.run("--baseline", "HEAD", env=prose.model.env)
    assert ("pairwise" in result.rules, counts(result)) == (True, [2, 12, 2]), result.text


@pytest.mark.parametrize(
    ("code", "is_named"),
    [
        ('base_url = os.getenv("OPENAI_BASE_URL", "https://api.openai.com/v1")', True),
        ("const baseURL = process.env.OPENAI_BASE_URL", True),
        ('os.getenv("OPENAI_BASE_URL", "https://models.example/v1")', False),
        ('os.getenv("OUR_BASE_URL") or os.getenv("OPENAI_BASE_URL")', False),
        ('os.getenv("OUR_OPENAI_BASE_URL")', False),
        ("OpenAI(base_url=settings.address)", False),
    ],
)
def test_init_names_a_judge_only_where_its_key_goes_to_the_apps_address(code, is_named):
    assert bool(judge_model({}, {"app.py": code}, ["OPENAI_API_KEY"], ["gpt-4.1-mini"])) == is_named


def test_the_judge_catches_the_drills_on_prose_unless_it_fails(prose):
    def drill(judge):
        prose.model.behaviour = behaviour(judge)
        result = prose.project.run("--only", "rude", "--only", "cut", command="drill")
        assert "set `judge.pairwise`" not in result.text
        assert ("use a stronger model" in result.text) == (result.code == 1)
        return result.code, [trial["caught_by"] for drill in result.report["drills"] for trial in drill["trials"]]

    def careful(*pair):
        is_sound = "Stupid" not in pair[0] and "page" in pair[0]
        return {"reason": "It is whole and polite.", "winner": "first" if is_sound else "second"}

    prose.begin()
    assert drill(careful) == (0, [{"pairwise": 7}] * 2)
    assert drill(by_manners) == (1, [{}] * 2)
    assert drill(lambda *_: 401)[0] == 3
