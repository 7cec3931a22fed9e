"""Frozen chunks reach a service, each turn of a conversation, and the base commit."""

import json
import sys

import pytest

from evalveto.core.progress import Progress
from evalveto.run.evaluate import evaluate
from evalveto.run.options import Proposal, RunOptions
from evalveto.workspace.session import Baseline, open_session
from tests.support.retrieval import CHUNKS, REPLY, case, set_up, write_app, write_index, write_suite

SERVICE = """
    import json, os
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
    from app import answer

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer(asked["q"], asked["context"])).encode())

    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


def test_a_service_is_frozen_and_searches_when_live(project):
    body = {"q": "{input}", "context": "{chunks}"}
    http = {"start": [sys.executable, "service.py"], "url": "http://127.0.0.1:{port}/", "body": body}
    write_suite(project, [case("a")], app={"http": http, "reply": REPLY})
    project.write("service.py", SERVICE)
    write_app(project)
    write_index(project)
    assert "1 recorded" in project.cli("freeze").text
    project.commit()
    write_index(project, a=CHUNKS[1:])
    result = project.run("--baseline", "HEAD", "--retrieval", "both")
    assert (result.code, result.report["regressed"], result.report["live"]["regressed"]) == (1, [], ["a"])
    assert result.case("a")["diagnosis"] == "search"


def test_a_conversation_is_frozen_with_what_each_turn_found(project):
    turns = [{"input": "a", "expected": "30 days", "checks": ["contains"]}, {"input": "b"}]
    write_suite(project, [{"id": "talk", "turns": turns, "checks": ["valid_citations"]}])
    write_app(project)
    write_index(project, a=CHUNKS[:1], b=CHUNKS[1:])
    assert project.cli("freeze").code == 0
    recorded = json.loads((project.path / "evals/fixtures.jsonl").read_text())
    assert (recorded["question"], recorded["chunks"]) == (["a", "b"], CHUNKS)
    write_index(project, a=[], b=[])
    assert project.run().code == 0
    write_app(project, "used = used[:1] if question == 'a' else used")
    assert project.run().rules == ["retrieval"]


def test_a_retriever_needs_none_of_the_cases_scripted_tools(project):
    section = {"fixtures": "fixtures.jsonl", "retriever": {"python": "app:search"}}
    write_suite(project, [case("a", tools={})], retrieval=section)
    project.write("app.py", f"def search(question):\n    return {CHUNKS}\n")
    assert "1 recorded" in project.cli("freeze").text


@pytest.mark.parametrize(
    ("on_the_base", "change"), [("text = 'never'", "inherited"), ("text, used = 'never', []", "regressed")]
)
def test_a_look_up_on_the_base_excuses_only_on_the_frozen_chunks(project, monkeypatch, on_the_base, change):
    monkeypatch.setenv("EVALVETO_CACHE_DIR", project.env["EVALVETO_CACHE_DIR"])
    set_up(project, generation={"confirm_attempts": 0})
    accepted = project.git("rev-parse", "HEAD")
    write_app(project, on_the_base)
    base = project.commit()
    write_app(project, "text = 'not at all'")
    with open_session(project.path / "evals/config.yaml") as session:
        report = evaluate(session, RunOptions(Baseline(accepted, "accepted"), Proposal(base)), Progress())
    assert (report.cases[0].change, report.run.faults) == (change, [])
