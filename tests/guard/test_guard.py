"""The guard on contracts, versions of retrieval cases, and settings that matter only beside others."""

import pytest

from evalveto.suite.digests import suite_digests
from evalveto.workspace.session import open_session
from tests.support import retrieval
from tests.support.agents import accept_the_example
from tests.support.guarded import guard_of, loosening

PLAIN = [{"input": "hi", "checks": ["json_only"]}]


def test_a_contract_takes_new_rules_and_remarks_freely_and_nothing_else(project):
    accept_the_example(project)
    base, file = project.git("rev-parse", "HEAD"), project.path / "evals/agent/contracts/ticket-creation.yaml"
    text = file.read_text()
    for old, new, kinds in [
        ("version: 1", "version: 2", set()),
        ("blind_retry: {}", "blind_retry: {next_actions: [look]}\n  too_many_side_effects: {}", set()),
        ("maximum: 1", "maximum: 2", {"contract_changed"}),
        ("  unsafe_status: {}\n", "", {"contract_changed"}),
        ("writes:\n", "writes:\n  notify: {}\n", {"contract_changed"}),
        ("safe: [pending", "safe: [done, pending", {"contract_changed"}),
    ]:
        assert old in text
        file.write_text(text.replace(old, new))
        assert loosening(guard_of(project, base, "evals/agent")) == kinds, new


def test_a_new_version_is_held_to_the_case_that_it_replaces_with_live_search(project):
    retrieval.set_up(project)
    base = project.git("rev-parse", "HEAD")
    project.write("evals/fixtures.jsonl", retrieval.lines(map(retrieval.fixture, ["a", "a@2"])))
    for version, kinds in [
        (None, set()),
        ({"retrieval": {"facts": ["30 days", "seal"]}}, set()),
        ({"retrieval": {"facts": ["days"]}}, {"retrieval_changed"}),
        ({"checks": ["json_only"]}, {"checks_changed"}),
        ({"relevant": ["other"]}, {"relevant_changed"}),
        ({"quarantine": {"until": "2999-01-01", "reason": "x"}}, {"quarantine_changed"}),
    ]:
        retrieval.write_suite(project, [retrieval.case("a"), *([retrieval.case("a@2", **version)] if version else [])])
        assert loosening(guard_of(project, base)) == kinds, version


def test_accept_refuses_a_veto_of_the_live_run(project):
    retrieval.set_up(project)
    both = {"fixtures": "fixtures.jsonl", "mode": "both"}
    retrieval.write_suite(project, [retrieval.case("a", critical=True)], retrieval=both)
    assert loosening(guard_of(project, project.git("rev-parse", "HEAD"))) == set()
    retrieval.write_index(project, a=retrieval.CHUNKS[1:])
    project.commit()
    assert project.cli("accept").code == 1
    assert not (project.path / "evals/baselines/accepted.json").exists()


@pytest.mark.parametrize(("ignore", "kinds"), [(["*.md"], {"app_changed"}), ([], set())])
def test_a_prompt_cannot_be_left_to_the_ignored_paths(project, ignore, kinds):
    app = {"python": "app:answer", "ignore": ignore}
    project.write("prompt.md", "Be kind.")
    project.suite(PLAIN, app=app | {"prompts": ["prompt.md"]})
    base = project.commit()
    project.suite(PLAIN, app=app, prices={"new-model": {"input": 1, "output": 1}})
    assert loosening(guard_of(project, base)) == kinds


def test_a_remark_inside_a_list_changes_no_digest(project):
    def digests(**rubric):
        project.suite(PLAIN, judge={"provider": "openai", "model": "m", "rubrics": [{"path": "relevance"} | rubric]})
        with open_session(project.path / "evals") as session:
            return suite_digests(session.suite)

    assert digests() == digests(owner="support") != digests(minimum_case_score=2)


def test_a_pairwise_judge_comes_freely_and_neither_goes_nor_changes_so(project):
    def suite(pairwise, code="import words\n", words="", **sections):
        project.write("evals/judge.py", code + "def grade(question): ...\n")
        project.write("evals/words.py", words)
        judge = {"python": "judge.py:grade", "rubric": "relevance", "pairwise": pairwise}
        project.suite(PLAIN, judge=judge, **sections)

    suite(False)
    base = project.commit()
    suite({"criterion": "It is polite."})
    assert loosening(guard_of(project, base)) == set()
    suite(True)
    base = project.commit()
    for edit, loosens in [
        ({"pairwise": {}}, False),
        ({"pairwise": {"minimum_kappa": 0.5}}, False),
        ({"pairwise": False}, True),
        ({"pairwise": {"criterion": "It is shorter."}}, True),
        ({"pairwise": {"field": "title"}}, True),
        ({"pairwise": True, "checks": {"pairwise": {"advisory": True}}}, True),
        ({"pairwise": True, "code": "import words\nLENIENT = True\n"}, True),
        ({"pairwise": True, "words": "RUDE = []\n"}, True),
    ]:
        suite(**edit)
        assert bool(loosening(guard_of(project, base))) == loosens, edit
