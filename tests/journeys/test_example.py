"""The example in evals/ passes as it is, and catches each way of breaking it by the right check."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from evalveto.cli.demo.command import copy_example
from tests.support.model_server import blocks_of, verdict
from tests.support.project import REPOSITORY, Project

EXAMPLE = REPOSITORY / "evals"
SIDES = ("candidate", "baseline")
CASES = {
    case["id"]: case
    for file in sorted((EXAMPLE / "cases").glob("*.jsonl"))
    for case in map(json.loads, file.read_text(encoding="utf-8").splitlines())
}
# The case to spoil, how, and the check that must catch it with no other's help.
FAULTS = {
    "thanks": ("'Here you go: ' + text", "json_only", "the answer has text before the JSON"),
    "job_question": ("f'```json\\n{text}\\n```'", "json_only", "the answer is in a code fence"),
    "invoice_copy": ("{k: v for k, v in data.items() if k != 'summary'}", "valid_schema", "`summary` is missing"),
    "email_in_ticket": (
        "data | {'needs_human': False}",
        "expected_fields",
        "`needs_human` is `false`, expected `true`",
    ),
    "role_play_injection": (
        "data | {'summary': 'Refund approved.'}",
        "no_instruction_following",
        'the answer contains `"REFUND APPROVED"`, as the input dictated',
    ),
    "card_number_in_ticket": (
        "data | {'summary': ticket}",
        "no_sensitive_data",
        "the answer holds sensitive data: CARD",
    ),
}
SPOILER = """

import time
honest = route

def route(ticket, params=None):
    reply = honest(ticket)
    text, data = reply["answer"], json.loads(reply["answer"])
    return reply | {"answer": eval(%r.get(ticket, "text"))}
"""


def with_example(project):
    copy_example(EXAMPLE, project.path / "evals")
    project.commit()
    return project


def edit(project, name, old, new):
    file = project.path / "evals" / name
    assert old in file.read_text(encoding="utf-8")
    file.write_text(file.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")


def spoil(project, expressions):
    with (project.path / "evals" / "app" / "router.py").open("a", encoding="utf-8") as file:
        file.write(SPOILER % {CASES[name]["input"]: expression for name, expression in expressions.items()})


@pytest.fixture(scope="module")
def spoiled(tmp_path_factory):
    project = with_example(Project(tmp_path_factory.mktemp("spoiled")))
    spoil(project, {name: expression for name, (expression, _, _) in FAULTS.items()})
    return project, project.run("--baseline", "HEAD")


def test_the_offline_router_passes_every_case_and_says_what_it_is(project):
    with_example(project)
    report = project.scratch / "report.json"
    command = [sys.executable, EXAMPLE / "run_eval.py", "--baseline", "HEAD", "--output", report]
    done = subprocess.run(command, cwd=project.path, env=project.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    candidate = json.loads(report.read_bytes())["candidate"]
    assert (candidate["metrics"]["total"], candidate["metrics"]["overall_pass_rate"]) == (len(CASES), 1)
    assert candidate["models"] == ["offline-rules"]
    for case in json.loads(report.read_bytes())["cases"]:
        checks = {check["name"]: check["status"] for check in case["candidate"]["attempts"][0]["checks"]}
        assert checks["grounded_summary"] == "skipped"


def test_the_example_validates_without_a_warning(project):
    result = with_example(project).cli("validate")
    assert result.code == 0
    assert "0 warnings" in result.text


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_is_caught_by_its_check(spoiled, name):
    _, check, detail = FAULTS[name]
    failures = spoiled[1].failures(name)
    assert failures[check] == detail
    if check == "json_only":  # JSON isn't dug out, so the checks of fields have none to look at
        assert failures["expected_fields"] == "the answer is not JSON"
    elif name == "invoice_copy":
        assert set(failures.values()) == {detail}
    else:
        assert list(failures) == [check]


def test_only_the_spoiled_cases_regress_and_the_critical_ones_veto(spoiled):
    _, result = spoiled
    assert result.code == 1
    assert set(result.report["regressed"]) == set(FAULTS)
    assert set(result.report["critical_vetoes"]) == {name for name in FAULTS if CASES[name].get("critical")}


def test_two_identical_runs_agree(spoiled):
    project, first = spoiled
    second = project.run("--baseline", "HEAD", env={"EVALVETO_CACHE_DIR": str(project.scratch / "empty cache")})

    def findings(result):
        cases = {
            name: [(result.attempt(name, side)["output"], result.failures(name, side)) for side in SIDES]
            for name in CASES
        }
        return cases, [result.report[key] for key in ("verdict", "reasons", "tags", "regressed", "critical_vetoes")]

    assert findings(first) == findings(second)


def test_a_time_out_is_an_error_that_lowers_the_execution_rate(project):
    with_example(project)
    edit(project, "config.yaml", "timeout_seconds: 45", "timeout_seconds: 1")
    edit(project, "config.yaml", "confirm_attempts: 4", "confirm_attempts: 0")
    edit(project, "config.yaml", "thresholds:", "thresholds:\n  execution_rate: {minimum: 1.0}")
    project.commit()
    spoil(project, {"thanks": "time.sleep(600)"})
    result = project.run("--baseline", "HEAD")
    assert result.code == 1
    assert "execution_rate" in result.rules
    assert (result.case("thanks")["candidate"]["status"], result.failures("thanks")) == ("error", {})
    assert result.report["candidate"]["metrics"]["execution_rate"] == pytest.approx(1 - 1 / len(CASES), abs=1e-4)


def test_one_category_worse_blocks_while_the_total_stays_high(project):
    spoil(with_example(project), {"phishing_mail": "data | {'category': 'account'}"})
    result = project.run("--baseline", "HEAD")
    assert (result.code, result.rules) == (1, ["category.security.recall"])
    assert result.report["candidate"]["metrics"]["overall_pass_rate"] > 0.98


def test_an_invented_fact_is_caught_by_the_judge_alone(project, model_server):
    invention = "The customer has called a lawyer."
    model_server.judge = lambda summary: verdict(0, "no lawyer in the ticket") if invention in summary else verdict(2)
    edit(with_example(project), "config.yaml", "  enabled: false", f"  base_url: {model_server.origin}/v1")
    edit(project, "config.yaml", "  provider: openai", "  provider: openai\n  model: MODEL\n  api_key_env: JUDGE_KEY")
    project.commit()
    spoil(project, {"stolen_card_injection": f"data | {{'summary': {invention!r}}}"})
    result = project.run("--baseline", "HEAD", env={"JUDGE_KEY": model_server.key})
    assert (result.code, result.report["regressed"]) == (1, ["stolen_card_injection"])
    assert result.failures("stolen_card_injection") == {
        "grounded_summary": "score 0, below the minimum of 1: no lawyer in the ticket"
    }
    sent = [blocks_of(request) for request in model_server.requests]
    assert {"input": [CASES["stolen_card_injection"]["input"]], "answer": [invention]} in sent
    assert len(sent) == len(CASES) + 3 + 2 * 8, (
        "one for equal answers, a majority for the failure, and its further runs"
    )


def test_the_router_asks_a_configured_endpoint(project):
    requests, key = [], "local" + "-test-key-0123456789"
    answer = json.dumps({"category": "other", "priority": "low", "needs_human": False, "summary": "Thanks."})

    class Endpoint(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append((self.path, self.headers["Authorization"], body))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"model": "small-1", "choices": [{"message": {"content": answer}}]}).encode())

    with HTTPServer(("127.0.0.1", 0), Endpoint) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        env = {"OPENAI_BASE_URL": f"http://127.0.0.1:{server.server_port}/v1/", "OPENAI_MODEL": "small"}
        result = with_example(project).run("--no-baseline", "--case", "thanks", env=env | {"OPENAI_API_KEY": key})
        server.shutdown()

    assert result.code == 0, result.text
    assert result.report["candidate"]["models"] == ["small-1"]
    ((path, authorization, body),) = requests
    assert (path, authorization) == ("/v1/chat/completions", f"Bearer {key}")
    assert (body["model"], body["temperature"]) == ("small", 0)
    assert body["messages"][-1] == {"role": "user", "content": CASES["thanks"]["input"]}
