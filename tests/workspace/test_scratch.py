"""A run that is killed leaves nothing behind."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import wait_for, working_in
from tests.support.project import EVALVETO
from tests.support.tickets import cases

# One descendant leaves its group, one drops its variables, and one does both.
STAYS = """
import os, pathlib, subprocess, time
def answer(text=None):
    subprocess.Popen(["sleep", "600"], start_new_session=True)
    if not os.environ.get("ONLY_MARKED"):
        subprocess.Popen(["/bin/sleep", "600"], env={})
    pathlib.Path(os.environ["STARTED"]).touch()
    time.sleep(600)
if __name__ == "__main__":
    if not os.environ.get("ONLY_MARKED"):
        subprocess.Popen(["/bin/sleep", "600"], env={}, start_new_session=True)
    answer()
"""
START = [sys.executable, "-S", "app.py"]
APPS = {
    "a worker": {"python": "app:answer"},
    "a command": {"command": START},
    "a service": {"http": {"start": START, "url": "http://127.0.0.1:{port}"}},
    "an installer": {"command": START, "setup": " ".join(START)},
}


@pytest.fixture
def temporary(project):
    (folder := project.scratch / "tmp").mkdir()
    project.env |= {"TMPDIR": str(folder), "STARTED": str(project.scratch / "started")}
    return folder


def begin(project, app, **variables):
    project.suite(cases(1), app=app)
    project.write("app.py", STAYS)
    project.commit()
    command, env = [*EVALVETO, "run", "--baseline", "HEAD"], project.env | variables
    run = subprocess.Popen(command, cwd=project.path, env=env, start_new_session=True)
    wait_for(Path(project.env["STARTED"]).exists)
    return run


@pytest.mark.parametrize("app", APPS.values(), ids=APPS)
def test_no_process_or_folder_outlasts_a_run_whose_group_is_killed(project, temporary, app):
    with begin(project, app) as run:
        os.killpg(run.pid, signal.SIGKILL)
    wait_for(lambda: not (working_in(project.scratch) or any(temporary.iterdir())))
    assert (project.git("status", "--porcelain"), len(project.git("worktree", "list").splitlines())) == ("", 1)


def test_the_next_run_clears_up_when_the_watcher_was_killed_too_but_leaves_a_living_run_alone(project, temporary):
    def next_run():
        project.suite(cases(1))
        project.answers({"c0": {"label": "yes"}})
        assert project.run().code == 0

    with begin(project, APPS["a service"], ONLY_MARKED="1") as run:
        try:
            [folder] = temporary.iterdir()
            next_run()
            assert (list(temporary.iterdir()), run.poll()) == ([folder], None)
            for child in Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split():
                if "scratch.py" in Path(f"/proc/{child}/cmdline").read_text():
                    os.kill(int(child), signal.SIGKILL)
        finally:
            run.kill()
    assert working_in(project.scratch)
    next_run()
    assert (working_in(project.scratch), list(temporary.iterdir())) == ([], [])
