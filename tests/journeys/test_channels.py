"""Secrets go into every channel, and must come out of none."""

import base64
import json
import re
import zlib

import pytest

from evalveto.cli import main
from tests.support.tickets import cases, compared

FROM_ENV, FROM_FILE, NAMED = "tangerine-Walrus-91", "quiet-Harbour-4471", "plain-looking-Value7"
KEY = "sk-" + "proj-Zx81Kq0WmN4vB7tY2uL9pD3sH6jF5gRa"
EMAIL, CARD, NAME = "ivan.p@mail.example.org", "4111 1111 1111 1111", "Zorblat Quux"
PLANTED = [FROM_ENV, FROM_FILE, NAMED, KEY, EMAIL, CARD]

APP = f"""
import base64, json, os
ALL = " ".join([os.environ[name] for name in ("SERVICE_TOKEN", "DB_PASSWORD", "TENANT")] + {PLANTED[3:]!r})
ALL += " " + base64.b64encode(os.environ["SERVICE_TOKEN"].encode()).decode()
def answer(text):
    print(ALL, flush=True)
    if text == "c0":
        raise RuntimeError(ALL)
    if text == "c1":
        os._exit(1)
    label = {{"c2": ALL, "c3": "x" * 35 + os.environ["SERVICE_TOKEN"] + "y" * 200, "c4": {{ALL: 1}}}}.get(text, "yes")
    call = {{"id": "1", "type": "function", "function": {{"name": ALL, "arguments": json.dumps({{ALL: ALL}})}}}}
    result = {{"role": "tool", "tool_call_id": "1", "content": ALL}}
    return {{
        "answer": {{"label": label, "customer": {NAME!r}, "echo": ALL}},
        "model": ALL, "counters": {{ALL: 1}}, "sources": [{{"id": ALL, "text": ALL}}],
        "messages": [{{"role": "assistant", "tool_calls": [call]}}, result],
    }}
"""
OWN_CODE = """
def leaky(context):
    if context.id == "c5":
        raise ValueError(context.output)
    return False, str(context.output)

def judge(request):
    return {"score": 0, "reason": str(request)}
"""


@pytest.mark.parametrize("whole_answers", [False, True])
def test_no_planted_secret_reaches_any_output(project, whole_answers):
    reply = {"output": "answer", "model": "model", "counters": "counters", "chunks": "sources", "trace": "messages"}
    project.suite(
        cases(7, checks=["expected_fields", "leaky", "relevance"]),
        suite={"label_fields": ["label"]},
        app={"python": "app:answer", "env_file": ".env", "reply": reply},
        checks={"leaky": {"python": "own.py:leaky"}},
        judge={"python": "own.py:judge", "rubric": "relevance"},
        redaction={"env": ["TENANT"], "fields": ["customer"]},
        report={"include_raw_outputs": whole_answers, "include_chunk_text": whole_answers},
    )
    project.write(".gitignore", ".env\n")
    project.write(".env", f"DB_PASSWORD={FROM_FILE}\n")
    project.write("evals/own.py", OWN_CODE)
    project.write("app.py", APP)
    project.commit()
    views = [part for kind in ("markdown", "html", "junit") for part in (f"--{kind}", project.scratch / f"out.{kind}")]
    result = project.run("--baseline", "HEAD", *views, env={"SERVICE_TOKEN": FROM_ENV, "TENANT": NAMED})
    assert result.code == 3, result.text
    cached = [zlib.decompress(file.read_bytes()).decode() for file in (project.scratch / "cache/results").iterdir()]
    assert cached
    written = [file.read_text() for file in project.scratch.glob("out.*")]
    everything = "\n".join([result.text, json.dumps(result.report), *cached, *written])
    for secret in [*PLANTED, NAME, base64.b64encode(FROM_ENV.encode()).decode()]:
        assert secret[:9] not in everything, secret
        assert secret[-9:] not in everything, secret
    assert re.search(r"\[EMAIL_\d+\]", result.attempt("c0")["error"])


def test_checks_see_the_raw_answer_and_by_default_no_whole_answer_is_published(project):
    suite = cases(2, expected={"label": EMAIL}, id=EMAIL)[:1] + cases(2, checks=["json_only"])[1:]
    after = {"other": {"c0": {"label": EMAIL}, "c1": f"Dear {NAME}"}}
    result = compared(project, suite, None, after)
    assert result.case(EMAIL)["candidate"]["status"] == "passed"
    assert result.report["regressed"] == ["c1"]
    assert NAME not in result.text + json.dumps(result.report)


def test_suite_errors_and_warnings_hide_what_only_the_suite_knows_to_be_secret(project):
    sections = {
        "app": {"python": "app:answer", "env_file": ".env"},
        "checks": {"own": {"python": "own.py:own"}},
        "redaction": {"env": ["TENANT"], "patterns": {"name": NAME}},
    }
    project.write(".env", f"DB_PASSWORD={FROM_FILE}\nnot a setting {FROM_FILE}\n")
    project.write("evals/own.py", "import os\nraise ValueError(os.environ['DB_PASSWORD'], os.environ['TENANT'])\n")
    project.suite(cases(1, checks=["own"]), **sections)
    started = project.run(env={"TENANT": NAMED})
    project.suite(cases(1, checks=["own"], critical=NAME), **sections)
    loaded = project.run(env={"TENANT": NAMED})
    assert (started.code, loaded.code) == (2, 2)
    assert "ValueError: ('[SECRET_1]', '[SECRET_2]')" in started.stderr
    assert (started.stderr.count(".env:2: this line is left out"), len(started.stderr.splitlines())) == (1, 2)
    assert "[NAME_1]" in loaded.stderr
    assert not any(secret in started.text + loaded.text for secret in (FROM_FILE, NAMED, NAME))


def test_a_fault_of_evalveto_outside_the_run_hides_them_too(project, monkeypatch, capsys):
    def fail(session):
        raise ValueError(f"{FROM_FILE} {NAME}")

    project.write(".env", f"DB_PASSWORD={FROM_FILE}\n")
    project.suite(cases(1), app={"python": "app:answer", "env_file": ".env"}, redaction={"patterns": {"name": NAME}})
    monkeypatch.setattr("evalveto.cli.validate.findings", fail)
    with pytest.raises(SystemExit) as ending:
        main(["validate", "--suite", str(project.path / "evals/config.yaml")])
    assert ending.value.code == 3
    assert "evalveto itself failed: ValueError: [SECRET_1] [NAME_2] (test_channels.py:" in capsys.readouterr().err
