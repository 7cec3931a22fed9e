"""Shards, several suites, and the legs of a matrix."""

import shutil

from tests.support.github_team import APPROVE, annotations

DECISION = ("verdict", "reasons", "regressed", "critical_vetoes", "tags", "suite_changes")


def test_shards_decide_nothing_and_their_merge_equals_a_single_run(team, github):
    team.start()
    team.app("refund", "login")
    team.suite(without=["typo"])
    pull = team.propose()

    def step(inputs, attempt=1):
        job = github.job(pull=pull, run_id=70, attempt=attempt)
        return in_matrix(job, inputs)

    def in_matrix(job, inputs):
        job.matrix = {"shard": inputs["shard"]} if "shard" in inputs else None
        return team.run(job, inputs)

    assert step({"mode": "merge"}).code == 3
    assert "no shard left an artifact" in team.comment
    pull.comments.clear()
    first = step({"shard": "1/2"})
    assert (first.code, pull.comments, annotations(first, "error")) == (0, [], [])
    missing = step({"mode": "merge"})
    assert (missing.code, missing.rules) == (3, ["shard"])

    step({"shard": "1/2"}, attempt=2)
    step({"shard": "2/2"}, attempt=2)
    merged = step({"mode": "merge"}, attempt=2)
    assert (merged.code, github.artifacts[-1].name) == (1, "evalveto-evals")
    assert "2 regressions" in team.comment
    single = team.run()
    assert {key: merged.report[key] for key in DECISION} == {key: single.report[key] for key in DECISION}

    step({"shard": "2/2"}, attempt=2)
    assert "more than once" in step({"mode": "merge"}, attempt=2).report["reasons"][0]["detail"]

    jobs = [github.label_job(pull, APPROVE, run_id=71) for _ in range(3)]
    results = [
        in_matrix(*pair) for pair in zip(jobs, [{"shard": "1/2"}, {"shard": "2/2"}, {"mode": "merge"}], strict=True)
    ]
    assert [(result.code, result.calls) for result in results] == [(0, [])] * 3


def test_suites_and_legs_keep_their_own_comments_artifacts_and_stored_runs(team, github):
    team.start()
    shutil.copytree(team.project.path / "evals", team.project.path / "more")
    team.land()
    team.project.write("app.py", "import os\n\ndef answer(text):\n    return {'route': os.environ['MODEL']}\n")
    pull = team.propose()

    def leg(job, model):
        job.matrix = {"model": model}
        return team.run(job, env={"MODEL": model})

    assert [leg(github.job(pull=pull, run_id=70), model).code for model in ("bad", "ok")] == [1, 0]
    assert leg(github.label_job(pull, "unrelated", run_id=71), "bad").code == 1
    job = github.job(pull=pull, run_id=70)
    steps = [team.run(job, inputs, {"MODEL": "ok"}) for inputs in ({"suite": "more"}, {"artifact-name": "mine"})]
    assert [(step.code, step.report["candidate"]["dirty"]) for step in steps] == [(0, False)] * 2
    names = [artifact.name for artifact in github.artifacts if artifact.run_id == 70]
    assert names == ["evalveto-evals-bad", "evalveto-evals-ok", "evalveto-more", "mine"]
    assert ["Evals blocked" in comment.body for comment in pull.comments] == [True, False, False, False]
    assert "`bad`" in pull.comments[0].body
