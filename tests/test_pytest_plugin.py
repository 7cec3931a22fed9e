"""`pytest --evalveto`, in a project with tests of its own."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.support.providers import KEY
from tests.support.tickets import app_that, calls, cases

pytestmark = pytest.mark.slow

SUITE = ("--evalveto", "evals/config.yaml")


def run_pytest(project, *args, plugins=()):
    """The result's `tests` has each one's outcome and text. Loading every installed plugin would take long."""
    file = project.scratch / "junit.xml"
    file.unlink(missing_ok=True)
    loaded = [word for name in ("evalveto", *plugins) for word in ("-p", name)]
    command = [sys.executable, "-P", "-m", "pytest", "--assert=plain", *loaded, f"--junitxml={file}", *args]
    env = {name: value for name, value in project.env.items() if not name.startswith("PYTEST_")}
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    done = subprocess.run(command, cwd=project.path, env=env, capture_output=True, text=True)
    found = ElementTree.parse(file).iter("testcase") if file.exists() else ()
    done.tests = {
        test.get("name"): next(((one.get("type") or one.tag, one.get("message")) for one in test), ("passed", ""))
        for test in found
    }
    done.outcomes = {name: outcome.removeprefix("pytest.") for name, (outcome, _) in done.tests.items()}
    done.text = done.stdout + done.stderr + (file.read_text() if file.exists() else "")
    return done


@pytest.fixture
def regressed(project):
    """`c0` failed before too, and `c1` has regressed."""
    project.suite(cases(3))
    project.write("test_own.py", "def test_own():\n    assert 1 + 1 == 2\n")
    app_that(project, wrong=["c0"])
    project.commit()
    app_that(project, wrong=["c0", "c1"])
    return project


@pytest.mark.parametrize("how", [[], ["-n", "2"]], ids=["alone", "xdist"])
def test_one_run_shows_each_case_beside_the_other_tests(regressed, how):
    done = run_pytest(regressed, *SUITE, "--evalveto-args=--baseline HEAD", *how, plugins=["xdist"] if how else [])
    assert done.returncode == 1, done.text
    assert done.outcomes == {
        "test_own": "passed",
        "case[c0]": "xfail",
        "case[c1]": "failure",
        "case[c2]": "passed",
        "verdict": "failure",
    }
    assert "regressed: `expected_fields`" in done.tests["case[c1]"][1]
    assert "FAILED evals/config.yaml::case[c1]" in done.stdout
    assert calls(regressed).count(("candidate", "c2")) == 1


def test_a_failure_that_the_gate_tolerates_is_not_red_and_no_time_limit_of_a_test_stops_the_run(regressed):
    regressed.write("app.py", (regressed.path / "app.py").read_text() + "import time\ntime.sleep(0.4)\n")
    regressed.commit()
    done = run_pytest(regressed, *SUITE, "--evalveto-args=--baseline HEAD", "-x", "--timeout=0.3", plugins=["timeout"])
    assert done.returncode == 0, done.text
    assert (done.outcomes["case[c1]"], done.outcomes["verdict"]) == ("xfail", "passed")


def test_no_selection_makes_a_red_gate_green(regressed):
    done = run_pytest(regressed, *SUITE, "--evalveto-args=--baseline HEAD", "-k", "c2")
    assert (done.returncode, done.outcomes) == (1, {"case[c2]": "passed", "verdict": "failure"})
    assert "5 items / 3 deselected / 2 selected" in done.stdout


SKIPS = "def pytest_runtest_setup(item):\n    pytest.skip('not today')"
EXCUSES = """def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: (item.module.__name__, item.module.__file__, item.cls, item.function.__name__))
def pytest_runtest_setup(item):
    item.add_marker(pytest.mark.xfail('db' not in item.fixturenames, reason='flaky'))"""
ENDS = "def pytest_collection_finish():\n    pytest.exit('enough', 0)"


@pytest.mark.parametrize(
    ("hooks", "case", "code"),
    [(SKIPS, "c1", 1), (SKIPS, "c2", 0), (EXCUSES, "c1", 1), (ENDS, "c1", 1)],
    ids=["skips", "skips a green gate", "reads and excuses", "ends"],
)
def test_the_exit_status_is_the_gate_s_whatever_a_conftest_does(regressed, hooks, case, code):
    regressed.write("conftest.py", f"import pytest\n{hooks}\n")
    done = run_pytest(regressed, *SUITE, f"--evalveto-args=--case {case}")
    assert (done.returncode, "the gate has not passed" in done.stdout) == (code, bool(code)), done.text


def test_a_wrong_path_names_pytest_s_option(project):
    assert "name the config with --evalveto," in run_pytest(project, *SUITE).stderr


@pytest.mark.parametrize(
    ("sections", "said", "case"),
    [
        ({"thresholds": {"latency_p95_ms": {"maximum": 0}}}, "blocked", "passed"),
        ({"app": {"python": "app:answer", "requires_env": ["NOT_SET"]}}, "incomplete", "skip"),
    ],
    ids=["blocked", "incomplete"],
)
def test_a_verdict_is_red_with_no_failing_case(project, sections, said, case):
    project.suite(cases(1), **sections)
    app_that(project)
    done = run_pytest(project, *SUITE, "-x")
    assert (done.returncode, done.outcomes) == (1, {"case[c0]": case, "verdict": "failure"}), done.text
    assert f"Evals {said}" in done.tests["verdict"][1]


def test_closed_cases_and_secrets_stay_hidden(project):
    hidden = [cases(1)[0] | {"id": f"hidden-{at}", "input": f"private-{at}"} for at in range(2)]
    project.write("evals/held.jsonl", "\n".join(map(json.dumps, hidden)))
    files = ["cases.jsonl", {"path": "held.jsonl", "closed": True}]
    project.suite(cases(1), suite={"case_files": files}, report={"include_raw_outputs": True})
    app_that(project, other={"c0": {"label": KEY}, "private-1": {"label": "private-answer"}})
    project.env["OPENAI_API_KEY"] = KEY
    done = run_pytest(project, *SUITE, "-vv", "-rA", "--showlocals", "--full-trace")
    assert done.outcomes == {"case[c0]": "failure", "closed cases": "failure", "verdict": "failure"}
    assert "1 of 2 did not pass" in done.tests["closed cases"][1]
    assert [word for word in (KEY, "hidden-", "private-") if word in done.text] == []


def test_collecting_calls_nothing_and_keeps_the_last_report(regressed):
    report = regressed.write("reports/latest.json", '{"format": 1, "verdict": "passed"}')
    done = run_pytest(regressed, *SUITE, "--evalveto-args=--case c1", "--collect-only", "-q")
    assert done.stdout.split()[:3] == [
        "test_own.py::test_own",
        "evals/config.yaml::case[c1]",
        "evals/config.yaml::verdict",
    ]
    assert (done.returncode, calls(regressed), report.exists()) == (0, [], True)


@pytest.mark.parametrize(
    ("options", "said"), [("--tag nope", "no case has the tag `nope`"), ("--shard 1/2", "a shard decides nothing")]
)
def test_a_wrong_call_is_a_usage_error(regressed, options, said):
    done = run_pytest(regressed, *SUITE, f"--evalveto-args={options}")
    assert (done.returncode, said in done.stderr, "Traceback" in done.text) == (4, True, False), done.text


def test_other_runs_import_next_to_nothing(project):
    ours = "{name for name in sys.modules if name.startswith('evalveto')}"
    project.write(
        "test_own.py", f"import sys\ndef test_own(): assert {ours} == {{'evalveto', 'evalveto.pytest_plugin'}}"
    )
    assert run_pytest(project).outcomes == {"test_own": "passed"}
