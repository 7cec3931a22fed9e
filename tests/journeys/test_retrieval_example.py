"""The three pull requests of evals/retrieval, as docs/reference/retrieval.md tells them."""

import re
import shutil

import pytest

from tests.support.drills import got_through
from tests.support.project import REPOSITORY

FOLDER = "evals/retrieval"
PAGE = REPOSITORY / "docs/reference/retrieval.md"


@pytest.fixture
def compare(project):
    shutil.copytree(REPOSITORY / FOLDER, project.path / FOLDER, ignore=shutil.ignore_patterns("reports", "__pycache__"))
    project.commit()

    def run(*more):
        comment = project.scratch / "comment.md"
        result = project.run(
            "--suite", FOLDER, "--baseline", "HEAD", "--retrieval", "both", "--markdown", comment, *more
        )
        diagnoses = {case["id"]: case["diagnosis"] for case in result.report["cases"] if "diagnosis" in case}
        return result, diagnoses, comment.read_text(encoding="utf-8")

    return run


def test_a_reindex_leaves_the_frozen_run_green_and_is_diagnosed_as_search(project, compare):
    project.git("apply", f"{FOLDER}/pull-requests/reindex.patch")
    assert project.run("--suite", FOLDER, "--baseline", "HEAD").code == 0
    result, diagnoses, comment = compare()
    assert result.code == 1
    assert diagnoses == {"return_deadline": "search", "refund_timing": "search"}
    for text in (comment, result.stdout):
        assert "Frozen chunks: passed" in text
        assert "Live search: blocked (2 regressions)" in text
        assert "look at search and the preparation of sources" in text
        assert '"chunk_words": 15' in text


def test_a_prompt_that_drops_the_exception_is_diagnosed_as_generation(project, compare):
    project.git("apply", f"{FOLDER}/pull-requests/shorter-prompt.patch")
    result, diagnoses, comment = compare()
    assert result.code == 1
    assert diagnoses == dict.fromkeys(["return_deadline", "refund_timing", "frame_warranty"], "generation")
    assert "the exception for custom frames" in result.failures("return_deadline")["expected_facts"]
    assert result.report["candidate"]["prompts"] != result.report["baseline"]["prompts"]
    assert "look at the prompt, context assembly and generation" in comment


def test_a_changed_deadline_becomes_a_new_version_of_its_case(project, compare):
    project.git("apply", f"{FOLDER}/pull-requests/new-deadline.patch")
    said = project.cli("freeze", "--suite", FOLDER).stdout
    assert "6 unchanged, 1 new version" in said
    assert "`return_deadline@2` inherits `30 days`" in said
    assert "`return_deadline@2` inherits `30 days`" in project.cli("validate", "--suite", FOLDER).stderr
    with (project.path / FOLDER / "cases.jsonl").open("a") as cases:
        cases.write(re.search(r'^\{"id": "return_deadline@2".*', PAGE.read_text(encoding="utf-8"), re.MULTILINE)[0])

    result, _, _ = compare()

    assert result.code == 0, result.text
    assert "30 days" in result.attempt("return_deadline")["output"]
    assert "14 days" in result.attempt("return_deadline@2")["output"]
    assert result.report["candidate"]["metrics"]["passed"] == 8
    assert result.report["live"]["fixed"] == ["return_deadline@2"]
    assert not result.report["partial"]
    narrowed, _, _ = compare("--case", "return_deadline")
    assert [case["id"] for case in narrowed.report["live"]["cases"]] == ["return_deadline@2"]


def test_the_drill_gets_only_words_through(project):
    assert got_through(project.run("--suite", REPOSITORY / FOLDER, command="drill")) == [
        ("fact", "in words"),
        ("rude", ""),
    ]
