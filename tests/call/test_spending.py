import pytest

from evalveto.core.progress import Progress
from evalveto.run.evaluate import evaluate
from evalveto.run.options import RunOptions
from evalveto.suite.select import shard_of
from evalveto.workspace.session import open_session
from tests.support.tickets import RIGHT, cases

SHARES = [sum(shard_of(case["id"], 3) == shard for case in cases(20)) for shard in (1, 2, 3)]


def shards(project, budget):
    """Each call takes 1,000 tokens, and costs 0.001."""
    reply = {"out": RIGHT, "usage": {"input_tokens": 900, "output_tokens": 100}}
    project.write("app.py", f"def answer(text):\n    return {reply}\n")
    app = {"python": "app:answer", "reply": {"output": "out", "usage": "usage"}}
    project.suite(cases(20), app=app, budget=budget, prices={"default": {"input": 1, "output": 1}})
    for shard in (1, 2, 3):
        with open_session(project.path / "evals", environ=project.env) as session:
            yield evaluate(session, RunOptions(shard=(shard, 3), concurrency=1), Progress()).run


def test_a_budget_that_just_fits_one_run_fits_its_shards(project):
    runs = shards(project, {"calls": 20, "tokens": 20_000, "cost": 0.02})
    assert [(run.calls, run.faults) for run in runs] == [(share, []) for share in SHARES]


@pytest.mark.parametrize(("key", "half"), [("calls", 10), ("tokens", 10_000), ("cost", 0.01)])
def test_shards_divide_one_budget_by_their_cases(project, key, half):
    for run, share in zip(shards(project, {key: half}), SHARES, strict=True):
        # What a call will take in tokens and cost isn't known until it is made.
        assert run.calls == (share // 2 if key == "calls" else (share + 1) // 2)
        [fault] = run.faults
        assert fault.detail.startswith(f"this shard has {share} of the 20 cases, and its part (")
        assert fault.detail.endswith(f"is spent; raise budget.{key}")
