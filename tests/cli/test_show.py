import json

import pytest

from evalveto.github.artifacts import pack

FORMS = ("markdown", "html", "junit")


def options(folder):
    return [word for form in FORMS for word in (f"--{form}", folder / form)]


@pytest.fixture
def failing(project):
    project.answers({"a": "write to ada.l@" + "mail-host.org"})
    project.suite([{"id": "one", "input": "a", "checks": ["json_only"]}], report={"include_raw_outputs": True})
    return project


def test_every_form_can_be_made_later_from_the_artifact(failing):
    now, later = failing.scratch / "now", failing.scratch / "later"
    assert failing.run(*options(now)).code == 1
    artifact = failing.write("evals.zip", pack({"report.json": (failing.scratch / "report.json").read_bytes()}))
    assert failing.cli("show", artifact, *options(later)).code == 0
    for form in FORMS:
        text = (now / form).read_text()
        assert "Evals blocked" in text, form
        assert "mail-host" not in text, form
        assert (later / form).read_text() == text, form
    assert "Evals blocked" in failing.cli("show", artifact).stdout


def test_what_is_no_report_is_refused(failing):
    report = failing.run().report
    good = failing.scratch / "report.json"
    report["candidate"]["metrics"]["labels"] = {"field": "<b>"}
    refusals = {
        "not an evalveto report": [failing.write("empty.json", "{}")],
        "it holds no report.json": [failing.write("other.zip", pack({"a.txt": b""}))],
        "in `metrics`": [failing.write("odd.json", json.dumps(report)), "--html", "a.html"],
        "would overwrite the report": [good, "--html", good],
        "would share this file": [good, "--html", "a", "--junit", "a"],
    }
    for message, arguments in refusals.items():
        result = failing.cli("show", *arguments)
        assert (result.code, message in result.stderr) == (2, True), result.text
