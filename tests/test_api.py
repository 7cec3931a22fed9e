"""`evalveto.run` and `evalveto.arun`."""

import asyncio
import inspect
import os
import signal
import subprocess
import sys
import threading

import pytest

import evalveto
from evalveto.cli.run import command
from evalveto.formats.report import read_report
from tests.support.processes import wait_for, working_in
from tests.support.project import Project
from tests.support.providers import KEY
from tests.support.tickets import app_that, cases


def handlers():
    return [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]


def test_it_takes_what_the_command_takes():
    for function in (evalveto.run, evalveto.arun):
        assert set(inspect.signature(function).parameters) == {option.name for option in command.params}


def test_a_run_inside_an_event_loop_gives_the_report_that_it_writes(project, enter):
    project.suite([*cases(3, tags=["core"]), cases(4)[3]])
    app_that(project)
    project.commit()
    app_that(project, wrong=["c1", "c3"])
    enter(project)
    before = handlers()

    async def cell():
        return evalveto.run(baseline="HEAD", tags="core", no_cache=True, concurrency=2, html="page.html")

    report = asyncio.run(cell())
    assert isinstance(report, evalveto.Report)
    assert (report.verdict, report.regressed, len(report.cases)) == ("blocked", ["c1"], 3)
    assert read_report(project.path / "reports/latest.json").cases == report.cases
    assert "Evals blocked" in (project.path / "page.html").read_text()
    assert repr(report).splitlines() == [
        "<Report blocked: 2 passed, 1 failed, 0 errors",
        "  regressed_cases: 1 case regressed",
        "  regressed: c1>",
    ]
    assert handlers() == before

    project.write("evals/config.yaml", "suite: 7\n")
    with pytest.raises(evalveto.SuiteError, match=r"config\.yaml"):
        evalveto.run()
    assert not (project.path / "reports/latest.json").exists()  # or it would be taken for this run's


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"suite": "missing.yaml"}, "missing.yaml"),
        ({"concurrency": 0}, "--concurrency"),
        ({"retrieval": "cold"}, "'cold' is not one of"),
        ({"baseline": "HEAD", "no_baseline": True}, "goes with neither"),
        ({"cases": ["c9"]}, "no case has the id `c9`"),
        ({"tags": ["--help"]}, "no case has the tag `--help`"),
        pytest.param({"profile": KEY}, "no profile", id="a secret"),
    ],
)
def test_a_wrong_call_is_an_exception(project, enter, arguments, said):
    project.suite(cases(2))
    app_that(project)
    project.env["OPENAI_API_KEY"] = KEY
    enter(project)
    with pytest.raises(evalveto.SuiteError, match=said) as raised:
        evalveto.run(**arguments)
    assert KEY not in str(raised.value)


def test_importing_is_cheap_and_the_package_of_the_same_name_does_not_hide_the_function():
    code = """
import sys
before = set(sys.modules)
import evalveto
assert set(sys.modules) - before == {"evalveto"}
from evalveto.run.options import RunOptions
from evalveto import run
assert callable(run) and run is evalveto.run and "arun" in dir(evalveto) and not hasattr(evalveto, "walk")
"""
    subprocess.run([sys.executable, "-P", "-c", code], check=True)


# It waits between two tool calls until the test lets it go on, with a daemon of its own beside it.
AGENT = """
    import os, pathlib, subprocess, time

    def answer(text, tools):
        first = tools.look_up()
        daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
        pathlib.Path("waiting").touch()
        while not os.path.exists("go"):
            time.sleep(0.01)
        seen = [os.environ.get(name, "unset") for name in ("WHO", "FROM_FILE", "SET_LATER")]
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


async def start(project, enter):
    """Returns the run's task once the app, or its installer, is at work."""
    enter(project)
    task = asyncio.create_task(evalveto.arun())
    await asyncio.to_thread(wait_for, lambda: (project.path / "waiting").exists() or task.done())
    assert not task.done(), task.result()
    return task


@pytest.mark.parametrize("stuck", [{}, {"setup": "touch waiting; sleep 600"}], ids=["in a call", "in its installer"])
def test_runs_keep_apart_and_one_can_be_cancelled(tmp_path, monkeypatch, enter, stuck):
    ann, bob, cancelled = agent(tmp_path, "ann"), agent(tmp_path, "bob"), agent(tmp_path, "cy", **stuck)
    handler = signal.getsignal(signal.SIGTERM)

    async def main():
        *others, doomed = [await start(project, enter) for project in (ann, bob, cancelled)]
        monkeypatch.setenv("SET_LATER", "leaked")
        doomed.cancel()
        with pytest.raises(asyncio.CancelledError):
            await doomed
        monkeypatch.chdir(tmp_path.parent)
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


def test_an_interrupt_stops_the_run_and_reaches_the_caller(tmp_path, enter):
    enter(project := agent(tmp_path, "ann"))

    def interrupt():
        wait_for((project.path / "waiting").exists)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        evalveto.run()
    signal.signal(signal.SIGINT, before)
    assert read_report(project.path / "reports/latest.json").verdict == "incomplete"
    os.chdir(tmp_path)
    wait_for(lambda: not working_in(project.path), 5)
