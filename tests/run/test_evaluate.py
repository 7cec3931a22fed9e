"""Several runs in one process, from inside an event loop."""

import asyncio
import signal

import pytest

from evalveto.core.progress import Progress
from evalveto.run.evaluate import evaluate_async
from evalveto.run.options import RunOptions
from evalveto.workspace.session import open_session
from tests.support.processes import wait_for, working_in
from tests.support.project import Project

# It waits between two tool calls until the test lets it go on, with a daemon of its own beside it.
AGENT = """
    import os, pathlib, subprocess, time

    def answer(text, tools):
        first = tools.look_up()
        daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
        pathlib.Path("waiting").touch()
        while not os.path.exists("go"):
            time.sleep(0.01)
        seen = [os.environ.get(name, "unset") for name in ("WHO", "FROM_FILE", "ONLY_IN_THE_PROCESS")]
        return " ".join([first, tools.look_up(), *seen, "alive" if daemon.poll() is None else "killed"])
"""


def agent(folder, name, **app):
    project = Project(folder / name)
    project.env["WHO"] = name
    project.write("app.py", AGENT)
    project.write(".env", "FROM_FILE=${WHO}\n")
    expected = f"{name} {name} {name} {name} unset alive"
    case = {"id": "a", "input": "?", "expected": expected, "checks": ["equals"]}
    tools = {"look_up": {"result": name}}
    project.suite([case | {"tools": tools}], app={"python": "app:answer", "env_file": ".env"} | app)
    project.commit()
    return project


async def start(project):
    """Returns the run's task once the app, or its installer, is at work."""

    async def run():
        with open_session(project.path / "evals", environ=project.env) as session:
            return await evaluate_async(session, RunOptions(), Progress())

    task = asyncio.create_task(run())
    await asyncio.to_thread(wait_for, lambda: (project.path / "waiting").exists() or task.done())
    assert not task.done(), task.result()
    return task


@pytest.mark.parametrize("stuck", [{}, {"setup": "touch waiting; sleep 600"}], ids=["in a call", "in its installer"])
def test_runs_keep_apart_and_one_can_be_cancelled(tmp_path, monkeypatch, stuck):
    ann, bob, cancelled = agent(tmp_path, "ann"), agent(tmp_path, "bob"), agent(tmp_path, "cy", **stuck)
    monkeypatch.setenv("ONLY_IN_THE_PROCESS", "leaked")
    handler = signal.getsignal(signal.SIGTERM)

    async def main():
        *others, doomed = await asyncio.gather(*map(start, (ann, bob, cancelled)))
        doomed.cancel()
        with pytest.raises(asyncio.CancelledError):
            await doomed
        wait_for(lambda: not working_in(cancelled.path), 5)
        reports = []
        for project, task in zip((ann, bob), others, strict=True):  # the second outlives the end of the first too
            project.write("go", "")
            reports.append(await task)
        return reports

    for report in asyncio.run(main()):
        assert report.verdict == "passed", report.cases[0].candidate.attempts
    wait_for(lambda: not working_in(tmp_path), 5)
    assert signal.getsignal(signal.SIGTERM) == handler
