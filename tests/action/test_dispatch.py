"""Bad input, a failing platform, signals, and text that must stay text."""

import json
import signal
import threading
import time

import pytest

from tests.support.github import ALWAYS
from tests.support.github_job import commands
from tests.support.github_team import CASES, annotations, case


def test_a_suite_error_leaves_no_earlier_report_in_a_workspace_that_is_kept(team):
    team.start()
    team.propose()
    job = team.run().job
    files = [*job.workspace.glob("evalveto-reports/*/report.*"), *job.workspace.glob("reports/*")]
    (job.workspace / "evals/config.yaml").write_text("suite: [")
    (job.folder / "file_commands/output").write_text("")  # each step has its own
    assert team.run(job).code == 2
    assert [file.exists() for file in files] == [False] * 3


def test_a_suite_error_replaces_the_green_comment_and_marks_its_line(team):
    team.start()
    team.propose()
    assert team.run().code == 0
    team.suite(cases=[*CASES, case("new", checks=["expcted_fields"])])
    team.push()
    result = team.run()
    assert (result.code, result.calls) == (2, [])
    [error] = annotations(result, "error")
    assert (error.properties["file"], error.properties["line"]) == ("evals/cases.jsonl", "6")
    assert all("expcted_fields" in text for text in (team.comment, result.job.summary, error.data))
    assert "Evals passed" not in team.comment
    outputs = result.job.outputs
    assert (outputs["verdict"], outputs["regressed"], outputs["blocking-reason"]) == ("incomplete", "[]", "suite_error")


@pytest.mark.parametrize(
    ("inputs", "said"),
    [
        ({"mode": "merg"}, "did you mean `merge`"),
        ({"shard": "3/2"}, "I/N"),
        ({"comment": "no"}, "true or false"),
        ({"mode": "comment"}, "workflow_run"),
        ({}, "actions/checkout"),
    ],
)
def test_a_wrong_step_exits_2(team, github, inputs, said):
    result = team.run(github.job("push"), inputs)
    assert result.code == 2
    assert said in annotations(result, "error")[0].data


def test_a_failing_api_and_upload_are_warnings_and_the_payloads_labels_serve(team, github):
    team.start()
    team.app("typo")
    team.propose().label("evals:full")
    github.fail("/api/v3|/twirp", 503, times=ALWAYS)
    result = team.run()
    assert (result.code, result.report["regressed"], result.job.outputs["artifact-url"]) == (1, ["typo"], "")
    assert any("could not upload" in warning.data for warning in annotations(result, "warning"))
    assert "`typo`" in result.job.summary


def test_without_an_artifact_service_the_file_serves_and_an_older_head_leaves_the_comment(team, github):
    team.start()
    team.app("refund")
    older = github.job(pull=team.propose())
    team.app()
    team.push()
    result = team.run(env={"ACTIONS_RESULTS_URL": ""})
    assert (result.code, result.report["verdict"], github.artifacts) == (0, "passed", [])
    assert not annotations(result, "warning")
    assert team.run(older).code == 1
    assert "Evals passed" in team.comment


def test_an_apps_token_finds_its_comment_by_the_given_login(team, github):
    team.start()
    github.login, inputs = "gate[bot]", {"comment-author": "gate[bot]"}
    team.suite(without=["invoice"])
    team.propose()
    assert [team.run(inputs=inputs).code, team.label(inputs=inputs).code] == [1, 0]


def test_a_base_that_cannot_be_fetched_is_incomplete(team, github):
    team.start()
    job = github.job(pull=team.propose())
    github.fail("/info/refs", 403, times=ALWAYS)
    result = team.run(job)
    assert (result.code, result.rules) == (3, ["baseline"])
    assert "Evals incomplete" in team.comment


@pytest.mark.parametrize("broken", ["evalveto.present.html.page", "evalveto.action.dispatch"])
def test_a_crash_of_the_action_exits_3(team, github, broken):
    team.start()
    job = github.job(pull=team.propose())
    script = f"import runpy, sys; sys.modules[{broken!r}] = None; runpy.run_path(sys.argv[1], run_name='__main__')"
    result = job.finish(job.start(env=team.env, options=["-c", script]))
    assert result.code == 3
    assert "evalveto itself failed" in annotations(result, "error")[0].data


def test_the_app_gets_no_token_shadows_no_import_and_its_text_stays_text(team, github):
    team.start(report={"include_raw_outputs": True, "output": "../outside.json"})
    key = "sk-" + "a1B2c3D4" * 5
    for module in ("msgspec", "yaml", "github", "httpx", "evalveto"):
        team.project.write(f"{module}.py", "raise SystemExit('the checkout was imported')")
    team.project.write(
        "app.py",
        """
        import os

        def answer(text):
            tokens = [name for name in os.environ if name.startswith(("INPUT_", "ACTIONS_")) or "TOKEN" in name]
            print("::add-mask::x")
            raise ValueError(f"{tokens} {os.environ['MODEL_API_KEY']}\\r::set-output name=x::y ##[error]z")
        """,
    )
    team.propose()
    result = team.run(env={"MODEL_API_KEY": key})
    assert result.code == 1
    assert not any(name in result.attempt("fraud")["error"] for name in ("INPUT_", "ACTIONS_", "GITHUB_TOKEN"))
    assert {command.name for command in commands(result.text)} == {"error", "warning"}
    files = b"".join(github.artifacts[0].files.values()).decode()
    assert all(key not in text for text in (result.text, team.comment, result.job.summary, files))
    assert not (result.job.folder / "outside.json").exists()


@pytest.mark.slow
def test_sigterm_leaves_a_partial_report_even_if_github_hangs(team, github):
    team.start()
    started = team.project.scratch / "started"
    hang = f"import time\n\ndef answer(text):\n    open({str(started)!r}, 'w')\n    time.sleep(600)\n"
    team.project.write("app.py", hang)
    job = github.job(pull=team.propose())
    process = job.start(env=team.env)
    while not started.exists() and process.poll() is None:
        time.sleep(0.02)
    released = threading.Event()
    github.before("/api/v3|/twirp", released.wait, times=ALWAYS)
    process.send_signal(signal.SIGTERM)
    try:
        result = job.finish(process)
    finally:
        released.set()
    assert (result.code, result.rules) == (3, ["interrupted"])
    assert all("stopped by a signal" in warning.data for warning in annotations(result, "warning"))
    assert "interrupted" in job.summary


@pytest.mark.slow
def test_5000_regressions_fit_in_the_comment_and_can_be_approved(team):
    many = [case(f"ticket_{number:04}_with_a_long_name") for number in range(5000)]
    team.app()
    team.suite(cases=[CASES[0], *many])
    team.land()
    team.project.write("app.py", "def answer(text):\n    return {'route': 'wrong'}\n")
    team.propose()
    result = team.run()
    assert len(json.loads(result.job.outputs["regressed"])) == 5001
    assert len(annotations(result, "error")) == 10
    assert len(team.label().report["policy"]["approved_regressions"]) == 5000
    assert len(team.comment.encode()) < 60_000
    assert all(
        part in team.comment
        for part in ("1 critical veto, 1 regression, 5,000 approved regressions", "`fraud`", "more in the report")
    )
