"""What a new kind of target can rely on."""

from evalveto.call.targets import registry
from evalveto.call.targets.worker import WorkerTarget
from evalveto.core.progress import Progress
from evalveto.run.evaluate import evaluate
from evalveto.run.options import RunOptions
from evalveto.workspace.session import Baseline, open_session

# The whole protocol in another language. It takes no keywords, and answers with the file `answer`.
WORKER = r"""
exec <&"$1" >&"$1"
read -r greeting; printf '0\t{"value": []}\n'
while IFS='[,' read -r _ number _; do printf '%s\t{"value": "%s"}\n' "$number" "$(cat answer)"; done
"""
seen = []


class ShellTarget(WorkerTarget):
    def __init__(self, command, setup):
        super().__init__("answer", setup, command)

    async def call(self, request):
        seen.append(request.input)
        return await super().call(request)


def test_a_worker_in_another_language_gates_a_change(project, monkeypatch):
    monkeypatch.setitem(registry._TARGETS, "command", f"{__name__}:ShellTarget")
    project.write("worker.sh", WORKER)
    project.write("answer", "yes")
    cases = [{"id": name, "input": name, "expected": "yes", "checks": ["equals"], "critical": True} for name in "ab"]
    project.suite(cases, app={"command": ["bash", "worker.sh"]})
    good = project.commit()
    project.write("answer", "no")
    with open_session(project.path / "evals", environ=project.env) as session:
        report = evaluate(session, RunOptions(baseline=Baseline(good, "option")), Progress())
    assert report.verdict == "blocked"
    assert [case.baseline.attempts[0].status for case in report.cases] == ["passed", "passed"]
    assert sorted(seen[:4]) == ["a", "a", "b", "b"]
