from tests.support.tickets import calls, cases, compared

RAW = {"report": {"include_raw_outputs": True}}


def replayed(project):
    calls(project)
    result = project.run("--replay", project.scratch / "report.json", output="replay.json")
    assert calls(project) == []
    assert result.report["run"]["replay"]
    return result


def test_a_replay_grades_the_stored_answers_with_todays_checks(project):
    assert compared(project, cases(3), None, {"other": {"c1": {"label": "yes", "note": "dumb"}}}, **RAW).code == 0
    assert replayed(project).code == 0
    project.suite(cases(3, checks=["forbidden_text"]), checks={"forbidden_text": {"fragments": ["dumb"]}}, **RAW)
    result = replayed(project)
    assert (result.code, result.report["regressed"]) == (1, ["c1"])
    assert "replay" in result.stdout


def test_what_cannot_be_graded_again_never_passes(project):
    compared(project, cases(3), None, {"other": {"c0": {"label": "yes", "to": "somebody@example.com"}}}, **RAW)
    today = cases(4)
    today[1]["input"] = "another question"
    project.suite(today, **RAW)
    result = replayed(project)
    assert (result.code, result.rules, result.report["reasons"][0]["cases"]) == (3, ["replay"], ["c0", "c1", "c3"])
    for case_id, why in {"c0": "redaction changed it", "c1": "input has changed", "c3": "doesn't have"}.items():
        assert why in result.attempt(case_id)["checks"][0]["detail"]


def test_answers_that_were_not_stored_cannot_be_replayed(project):
    compared(project, cases(2))
    result = replayed(project)
    assert result.code == 3
    assert "include_raw_outputs" in result.stdout
