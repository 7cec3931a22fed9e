import json
import subprocess

from tests.support.project import EVALVETO
from tests.support.tickets import RIGHT, app_that, calls, cases, compared


def test_an_unchanged_app_passes_and_the_report_names_both_commits(project):
    project.suite(cases(3, tags=["core"]))
    app_that(project)
    accepted = project.commit()
    project.write("evals/baselines/accepted.json", json.dumps({"format": 1, "commit": accepted}))
    head = project.commit()
    result = project.run()
    report = result.report
    assert (result.code, report["format"], report["verdict"], report["reasons"]) == (0, 1, "passed", [])
    assert (report["candidate"]["commit"], report["baseline"]["commit"]) == (head, accepted)
    assert report["tags"]["core"] | {"interval": 0} == {
        "cases": 3,
        "baseline": 1,
        "candidate": 1,
        "delta": 0,
        "interval": 0,
    }
    assert report["candidate"]["metrics"]["pass_hat_k"] == {"1": 1}
    assert {len(report["run"]["digests"][name]) for name in ("cases", "config", "schemas")} == {64}
    assert result.attempt("c0").items() >= {"output": None, "error": None, "retries": 0}.items()
    assert "Evals passed: no regressions" in result.stdout


def test_the_sides_take_turns_and_a_wrong_answer_stands(project):
    result = compared(project, cases(4), None, {"wrong": ["c1"]}, "--concurrency", "1")
    assert (result.code, result.report["regressed"]) == (1, ["c1"])
    order = calls(project)
    assert [text for _, text in order] == ["c0", "c0", "c1", "c1", "c2", "c2", "c3", "c3"] + ["c1"] * 16
    assert [side for side, _ in order[:8:2]] == ["baseline", "candidate", "baseline", "candidate"]
    assert {side for side, _ in order[8::2]} == {"baseline", "candidate"}
    assert result.attempt("c1")["retries"] == 0


def test_a_narrowed_run_is_partial_and_lists_what_it_skipped(project):
    suite = cases(3, tags=["core"])
    suite[2]["tags"] = ["safety"]
    result = compared(
        project, suite, None, {"wrong": ["c2"]}, "--tag", "core", thresholds={"safety_pass_rate": {"minimum": 1}}
    )
    assert (result.code, result.report["partial"]) == (0, True)
    assert [gate["rule"] for gate in result.report["gates"] if gate["status"] == "skipped"] == ["safety_pass_rate"]
    assert "partial run" in result.stdout
    assert project.run("--baseline", "HEAD", "--case", "c2").rules == ["safety_pass_rate", "regressed_cases"]


def test_a_profile_always_has_the_critical_cases(project):
    suite = cases(3)
    suite[0]["tags"], suite[2]["critical"] = ["core"], True
    result = compared(project, suite, None, None, "--profile", "quick", profiles={"quick": {"tags": ["core"]}})
    assert [case["id"] for case in result.report["cases"]] == ["c0", "c2"]


def test_the_baseline_keeps_its_own_entry_point_and_model_parameters(project):
    project.suite(cases(1), generation={"temperature": 0})
    project.write(
        "app.py", f"def answer(text, params):\n    return {RIGHT} if params == {{'temperature': 0}} else {{}}\n"
    )
    project.commit()
    (project.path / "app.py").rename(project.path / "renamed.py")
    project.suite(cases(1), app={"python": "renamed:answer"}, generation={"temperature": 1})
    result = project.run("--baseline", "HEAD")
    assert result.report["regressed"] == ["c0"]
    assert result.report["baseline"]["parameters"] == {"temperature": 0}


def test_a_baseline_without_a_suite_borrows_the_adapter_but_runs_its_own_code(project):
    app_that(project)
    project.commit()
    project.suite(cases(2), app={"python": "app.py:run"})
    adapter = """
        import pathlib, sys
        sys.path.insert(0, str(pathlib.Path(__file__).parents[1]))
        import app
        async def run(text):
            return app.answer(text)
    """
    project.write("evals/app.py", adapter)
    app_that(project, wrong=["c1"])
    assert project.run("--baseline", "HEAD").report["regressed"] == ["c1"]


def test_a_baseline_that_cannot_be_had_or_started_is_incomplete_before_any_call(project):
    project.suite(cases(2))
    project.write("app.py", "import no_such_module\n")
    project.commit()
    app_that(project)
    for ref, cause in (("no-such-branch", "no-such-branch"), ("HEAD", "no_such_module")):
        result = project.run("--baseline", ref)
        assert (result.code, result.report["verdict"], result.rules) == (3, "incomplete", ["baseline"])
        assert cause in result.report["reasons"][0]["detail"]
    assert calls(project) == []


def test_a_candidate_that_will_not_start_is_blocked(project):
    compared(project, cases(2))
    project.write("app.py", "def answer(:\n")
    result = project.run("--baseline", "HEAD")
    assert (result.code, result.report["regressed"]) == (1, ["c0", "c1"])
    assert "SyntaxError" in result.attempt("c0")["error"]


def test_a_missing_variable_is_incomplete_before_any_call(project):
    result = compared(project, cases(1), app={"python": "app:answer", "requires_env": ["MODEL_KEY"]})
    assert (result.code, result.rules, calls(project)) == (3, ["environment"], [])


def test_own_checks_are_the_candidates_for_both_sides(project):
    project.write("evals/checks.py", "def polite(context):\n    return False\n")
    suite = cases(3, checks=["polite", "expected_fields"])
    compared(project, suite, checks={"polite": {"python": "checks.py:polite"}})
    check = """
        def polite(context):
            print("noise")
            assert context.id != "c2", "never polite"
            return context.data["label"] == "yes", "too blunt"
    """
    project.write("evals/checks.py", check)
    app_that(project, wrong=["c1"])
    result = project.run("--baseline", "HEAD")
    assert result.report["regressed"] == ["c1"]
    assert result.failures("c1") == {"polite": "too blunt", "expected_fields": '`label` is `"no"`, expected `"yes"`'}
    assert "never polite" in result.failures("c2", "baseline")["polite"]


def test_an_own_check_that_gives_no_result_is_never_a_pass(project):
    project.write(
        "evals/checks.py", "def polite(context):\n    return {'c0': None, 'c1': 'yes', 'c2': 1}[context.id]\n"
    )
    result = compared(project, cases(4, checks=["polite"]), checks={"polite": {"python": "checks.py:polite"}})
    assert (result.code, result.rules, result.report["regressed"]) == (3, ["check"], [])
    assert result.report["reasons"][0]["cases"] == ["c0", "c1", "c2", "c3"]
    calls(project)
    project.write("evals/checks.py", "def rude(context):\n    return True\n")
    result = project.run()
    assert (result.code, calls(project)) == (2, [])
    assert "has no `polite`" in result.stderr


def test_a_budget_ends_the_run_as_incomplete(project):
    result = compared(project, cases(20), budget={"calls": 6})
    assert (result.code, result.rules) == (3, ["budget"])
    assert len(calls(project)) <= 6
    project.write(
        "app.py",
        f"def answer(text):\n    return {{'out': {RIGHT}, 'usage': {{'input_tokens': 900, 'output_tokens': 100}}}}\n",
    )
    app = {"python": "app:answer", "reply": {"output": "out", "usage": "usage"}}
    for budget in ({"tokens": 3000}, {"cost": 0.003}):
        project.suite(cases(20), app=app, budget=budget, prices={"default": {"input": 1, "output": 1}})
        result = project.run("--concurrency", "1")
        assert (result.code, result.rules, result.report["run"]["calls"]) == (3, ["budget"], 3)


def test_an_output_that_cannot_be_written_is_said_before_any_call(project):
    project.suite(cases(1))
    app_that(project)
    result = project.cli("run", "--output", "app.py/report.json")
    assert (result.code, calls(project)) == (2, [])


def test_equal_texts_share_a_grade_but_not_where_a_check_reads_what_the_call_spent(project):
    app = "def answer(text):\n    return {{'out': 'same', 'usage': {}}}\n"
    reply = {"python": "app:answer", "reply": {"output": "out", "usage": "usage"}}
    project.suite(cases(4, checks=["tokens"]), app=reply, checks={"tokens": {"maximum": 10}})
    project.write("app.py", app.format(5))
    project.commit()
    project.write("app.py", app.format(50))
    assert len(project.run("--baseline", "HEAD", "--concurrency", "1").report["regressed"]) == 4


def test_a_report_goes_through_a_link_or_into_a_redirected_stream_and_replaces_neither(project):
    project.suite(cases(1))
    app_that(project)
    link, real, log = (project.scratch / name for name in ("link.json", "real.json", "log"))
    link.symlink_to(real)
    with log.open("ab") as stream:
        command = [*EVALVETO, "run", "--output", link, "--markdown", "/dev/fd/1"]
        assert subprocess.run(command, cwd=project.path, env=project.env, stdout=stream).returncode == 0
    assert (link.is_symlink(), json.loads(real.read_bytes())["verdict"]) == (True, "passed")
    assert "## ✅ Evals passed" in log.read_text()
    assert "Report:" in log.read_text()
