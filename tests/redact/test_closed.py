import json

import pytest

from tests.support.tickets import cases, compared


def test_a_closed_set_counts_and_only_its_totals_are_published(project):
    hidden = [case | {"id": f"private{at}", "input": f"confidential{at}"} for at, case in enumerate(cases(4))]
    (project.scratch / "held-out.jsonl").write_text("\n".join(map(json.dumps, hidden)))
    project.env["CLOSED_CASES"] = str(project.scratch)
    files = ["cases.jsonl", {"path": "${CLOSED_CASES}/held-out.jsonl", "closed": True, "tags": ["closed"]}]
    after = {"other": {"confidential1": {"label": "confidential"}}, "raises": ["confidential2"]}
    views = [f"--{kind}={project.scratch}/out.{kind}" for kind in ("markdown", "html", "junit")]
    settings = {"suite": {"case_files": files}, "report": {"include_raw_outputs": True}}
    result = compared(project, cases(2), None, after, *views, **settings)
    assert (result.code, len(result.report["regressed"])) == (1, 2)
    assert (result.report["tags"]["closed"]["cases"], result.report["tags"]["closed"]["delta"]) == (4, -0.5)
    published = [result.text, json.dumps(result.report), *(f.read_text() for f in project.scratch.glob("out.*"))]
    for word in ("private", "confidential", "held-out", "no route"):
        assert not any(word in text for text in published), word
    assert not list(project.scratch.glob("cache/results/*"))
    assert (
        project.run(project.scratch / "report.json", command="merge", output="again.json").report["tags"]
        == result.report["tags"]
    )


@pytest.mark.parametrize("typed", ["privat0", "nothing"])
def test_a_wrong_id_is_not_answered_with_a_closed_one(project, typed):
    project.write("evals/closed.jsonl", json.dumps(cases(1)[0] | {"id": "private0"}))
    project.write("app.py", "def answer(text): pass")
    files = {"case_files": ["cases.jsonl", {"path": "closed.jsonl", "closed": True}]}
    for words, profiles in ((["run", "--case", typed], {}), (["validate"], {"quick": {"cases": [typed]}})):
        project.suite(cases(2), suite=files, profiles=profiles)
        result = project.cli(*words)
        assert (result.code, "choose from c0, c1" in result.text, "private0" in result.text) == (2, True, False)


LOGS = """
import os, sys

def answer(text):
    print("asked:", text, file=sys.stderr, flush=True)
    if text == "die":
        os._exit(1)
    return "fine"
"""
SERVES = """
import http.server, sys
from app import answer

class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        answer("die" if "die" in body else body)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'"fine"')

http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def everything_shown(project, closed, opened, **settings):
    """With whole answers, which show the most: the terminal, the record and every form of the report."""
    rows = [
        {"id": f"c{at}", "input": text, "checks": [{"contains": "fine"}]} for at, text in enumerate(closed + opened)
    ]
    project.write("evals/closed.jsonl", "\n".join(map(json.dumps, rows[: len(closed)])))
    files = [{"path": "closed.jsonl", "closed": True}, "cases.jsonl"]
    project.suite(rows[len(closed) :], suite={"case_files": files}, report={"include_raw_outputs": True}, **settings)
    views = [f"--{kind}={project.scratch}/out.{kind}" for kind in ("output", "markdown", "html", "junit")]
    shown = project.cli("run", "--verbose", "--concurrency=1", *views).text
    return shown + "".join(
        file.read_text() for file in [*project.scratch.glob("out.*"), *project.state.rglob("*.jsonl")]
    )


@pytest.mark.parametrize(
    "app",
    [
        {"python": "app:answer"},
        {"http": {"start": ["python", "serve.py", "{port}"], "url": "http://127.0.0.1:{port}/"}},
    ],
    ids=["function", "service"],
)
def test_a_process_that_dies_on_an_open_case_does_not_give_its_log(project, app):
    project.write("app.py", LOGS)
    project.write("serve.py", SERVES)
    shown = everything_shown(project, ["confidential"], ["die"], app=app)
    assert "exited with code 1; its log is withheld" in shown, shown[:3000]
    assert "confidential" not in shown


def test_the_facts_that_a_closed_case_expects_are_not_published(project):
    row = {"id": "c", "input": "q", "checks": ["expected_facts"], "retrieval": {"facts": ["A confidential fact"]}}
    project.write("evals/closed.jsonl", json.dumps(row))
    project.suite([], suite={"case_files": [{"path": "closed.jsonl", "closed": True}]})
    project.write("app.py", LOGS)
    report = project.run().report
    assert report["candidate"]["metrics"]["failed"] == 1
    assert "confidential" not in json.dumps(report)


def test_the_cases_that_are_no_longer_called_do_not_repeat_a_closed_case_s_error(project):
    project.write("crash.sh", "cat >&2; kill -9 $$")
    shown = everything_shown(
        project, [f"confidential{at}" for at in range(20)], ["open"], app={"command": ["sh", "crash.sh"]}
    )
    assert "not called, as every call so far failed" in shown, shown[:3000]
    assert "confidential" not in shown
