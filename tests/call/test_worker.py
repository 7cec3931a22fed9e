"""Apps that work by themselves work under evalveto too."""

import subprocess
import sys

import pytest

from tests.support.project import EVALVETO
from tests.support.tickets import cases


@pytest.mark.parametrize(
    "use",
    [
        "db.execute('select 1')",
        "signal.signal(signal.SIGALRM, print)",
        "loop.run_until_complete(asyncio.sleep(0.05))",
    ],
)
def test_an_app_that_needs_its_main_thread_gets_it(project, use):
    app = f"""
        import asyncio, signal, sqlite3, time
        db, loop = sqlite3.connect(":memory:"), asyncio.new_event_loop()
        def answer(text):
            time.sleep(0.05)
            {use}
            return {{"label": "yes"}}
    """
    project.suite(cases(12))
    project.write("app.py", app)
    result = project.run("--concurrency", "2")
    assert result.code == 0, result.text
    assert 1 <= result.report["run"]["retries"] <= 4


def test_an_adapter_may_fork_and_spawn(project):
    adapter = """
        import multiprocessing, os, sys
        def label():
            return "yes"
        def answer(text):
            if text == "c0":
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    return {"label": pool.apply(label)}
            if not (child := os.fork()):
                sys.exit(7)
            return {"label": "yes" if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7 else "no"}
    """
    project.suite(cases(2), app={"python": "adapter.py:answer"}, generation={"timeout_seconds": 10})
    project.write("evals/adapter.py", adapter)
    result = project.run("--concurrency", "1")
    assert result.code == 0, result.text


def test_a_process_that_the_baseline_starts_runs_the_baselines_code(project):
    venv = project.scratch / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (next(venv.glob("lib/*/site-packages")) / "editable.pth").write_text(f"{project.path / 'lib'}\n")
    app = """
        import subprocess, sys
        def answer(text):
            return subprocess.check_output([sys.executable, "-m", "router"], text=True)
    """
    project.suite(cases(1))
    project.write("app.py", app)
    project.write("lib/queue.py", "raise ImportError('not the standard one')")
    project.write("lib/router.py", """print('{"label": "yes"}')""")
    project.commit()
    project.write("lib/router.py", """print('{"label": "no"}')""")
    result = project.run("--baseline", "HEAD", "--python", venv)
    assert (result.code, result.report["regressed"]) == (1, ["c0"])


def test_a_narrow_locale_costs_neither_an_answer_nor_the_verdict(project):
    app = """
        import os
        def answer(text):
            print("да")
            return {"label": "yes" if text == "c0" and os.environb[b"WORD"].decode() == "да" else "нет"}
    """
    project.suite(cases(2), app={"python": "app:answer", "env": {"WORD": "да"}})
    project.write("app.py", app)
    narrow = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": "iso8859-1"}
    done = subprocess.run([*EVALVETO, "run"], cwd=project.path, env=project.env | narrow, capture_output=True)
    assert (done.returncode, b"1 passed, 1 failed, 0 errors" in done.stdout) == (1, True), done


def test_odd_failures_are_named_and_cost_one_case(project):
    app = """
        import os, signal
        class Broken(Exception):
            def __str__(self):
                return self.missing
        def answer(text):
            if text == "c0":
                raise Broken
            if text == "c1":
                os.kill(os.getpid(), getattr(signal, "SIGRTMIN", signal.SIGHUP) + 1)
            if text == "c2":
                raise ExceptionGroup("in a task group", [ExceptionGroup("inner", [KeyError("label")])])
            return {"label": "yes"}
    """
    project.suite(cases(4))
    project.write("app.py", app)
    result = project.run("--concurrency", "1")
    assert [result.attempt(f"c{at}").get("fault") for at in range(4)] == ["exception", "crash", "exception", None]
    assert result.attempt("c0")["error"] == "Broken"
    assert result.attempt("c2")["error"].startswith("KeyError: 'label'")


def test_running_out_of_open_files_is_not_the_candidates_fault(project):
    project.suite(cases(40), app={"command": ["sleep", "5"]})
    command = ["sh", "-c", 'ulimit -n 40 && exec "$@"', "sh", *EVALVETO, "run", "--concurrency", "40"]
    done = subprocess.run(command, cwd=project.path, env=project.env, capture_output=True, text=True)
    assert (done.returncode, "lower --concurrency" in done.stdout) == (3, True), done


def test_a_url_that_is_not_one_is_named(project):
    project.suite(cases(1), app={"http": {"start": ["sleep", "5"], "url": "http://127.0.0.1:{port}route"}})
    assert "`app.http.url` is not a valid URL" in project.run().attempt("c0")["error"]


@pytest.mark.parametrize("own", [None, 123])
def test_the_app_runs_with_the_usual_collector_or_its_own(project, own):
    project.suite(cases(1, expected={"threshold": own or "usual"}))
    app = f"""
        import gc, subprocess, sys
        USUAL = int(subprocess.check_output([sys.executable, "-c", "import gc; print(gc.get_threshold()[0])"]))
        if {own}:
            gc.set_threshold({own})
        def answer(text):
            return {{"threshold": "usual" if gc.get_threshold()[0] == USUAL else gc.get_threshold()[0]}}
    """
    project.write("app.py", app)
    assert project.run().attempt("c0")["status"] == "passed"
