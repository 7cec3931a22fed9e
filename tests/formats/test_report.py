"""A report that evalveto didn't write is refused where it is read, or can be shown and merged."""

import json

import pytest

from evalveto.core.errors import SuiteError
from evalveto.decide.merge import merge_runs
from evalveto.decide.report import build_report
from evalveto.formats.report import decode_report
from evalveto.present.html.page import html
from evalveto.present.markdown.comment import Setting, markdown
from evalveto.present.terminal import terminal
from evalveto.redact.redactor import Redactor
from tests.support.reports import blocked_report


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    return json.dumps(blocked_report(tmp_path_factory.mktemp("forged")))


def test_whatever_a_metric_holds_there_is_no_crash(text):
    shown = 0
    for name in json.loads(text)["candidate"]["metrics"]:
        for value in (None, "x", [], {"x": {}}, 10**400, -1):
            forged = json.loads(text)
            forged["baseline" if value == -1 else "candidate"]["metrics"][name] = value
            try:
                report = decode_report(json.dumps(forged).encode(), "report.json")
            except SuiteError:
                continue
            views = markdown(report, Setting()), terminal(report), html(report)
            assert all("blocked" in view for view in views), name
            assert build_report(merge_runs([report]), Redactor()).verdict == "blocked", name
            shown += 1
    assert shown


def test_merge_and_show_refuse_it_cleanly(project, text):
    no_attempts, wrong_type = json.loads(text), json.loads(text)
    no_attempts["cases"][0]["baseline"]["attempts"] = []
    wrong_type["candidate"]["metrics"]["total"] = "many"
    file = project.scratch / "forged.json"
    for forged in (no_attempts, wrong_type):
        file.write_text(json.dumps(forged))
        for result in (project.cli("show", file), project.run(file, command="merge")):
            assert (result.code, "not an evalveto report" in result.text) == (2, True), result.text
