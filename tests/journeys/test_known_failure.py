"""A case with `known_failure` runs and shows, and decides nothing."""

import pytest

GOOD = {"id": "good", "input": "a", "checks": [{"equals": "A"}]}
BUG = {"id": "bug", "input": "b", "checks": [{"equals": "B"}], "critical": True}
KNOWN = BUG | {"known_failure": "ask ann@example.org"}


@pytest.mark.parametrize(
    "sections", [{}, {"thresholds": {"overall_pass_rate": {"minimum": 1}}}], ids=["bare", "minimum"]
)
def test_it_shows_without_blocking_and_says_when_it_passes(project, sections):
    project.answers({"a": "A", "b": "B"})
    project.suite([GOOD, KNOWN], **sections)
    project.commit()
    mended = project.run("--baseline", "HEAD")
    assert [(w["rule"], w["cases"]) for w in mended.report["warnings"]] == [("known_failure", ["bug"])], mended.text
    assert "1 known failure passed: `bug`" in mended.stdout

    project.answers({"a": "A", "b": "wrong"})
    views = {form: project.scratch / form for form in ("markdown", "junit", "html")}
    run = project.run("--baseline", "HEAD", *(f"--{form}={file}" for form, file in views.items()))
    assert (run.code, run.report["warnings"], run.report["quarantined"]) == (0, [], ["bug"]), run.text
    assert run.case("bug")["quarantine"] == {"until": None, "reason": "ask [EMAIL_1]"}
    assert "Known failures: bug" in run.stdout
    assert "1 known to fail" in views["markdown"].read_text()
    assert "tolerated as a known failure" in views["junit"].read_text()
    assert "Known failure: ask" in views["html"].read_text()
    assert project.run("--case", "bug").code == 3  # nothing was checked


def test_only_marking_an_existing_case_needs_approval(project):
    def case(name, **more):
        return BUG | {"id": name, "input": name} | more

    known, held = {"known_failure": "why"}, {"quarantine": {"until": "2999-01-01", "reason": "why"}}
    project.answers({})
    before = [
        case("marked"),
        case("endless", **held),
        *(case(name, **known) for name in ("reworded", "mended", "dated")),
    ]
    project.suite(before)
    project.commit()
    after = [case("reworded", known_failure="because"), case("mended"), case("dated", **held)]
    project.suite([*(case(name, **known) for name in ("marked", "endless", "new")), *after])
    loosening, _, free = project.cli("validate", "--against", "main").stdout.partition("Free (")
    assert [line.split("`")[1] for line in loosening.splitlines() if "! case" in line] == ["marked", "endless"]
    assert "`new`" in free


def test_a_column_of_flags_excuses_nothing(project):
    project.answers({})
    project.suite([], suite={"case_files": ["cases.csv"], "default_checks": ["equals"]})
    project.write("evals/cases.csv", "input,expected,Known failure\na,A,\nb,B,FALSE\nc,C,-\nd,D,no rates yet\n")
    result = project.cli("validate")
    assert result.code == 2
    assert "cases.csv:3: `known_failure` takes a reason" in result.text
    assert "1 other line: 4" in result.text
