"""Real models. EVALVETO_TEST_MODEL_PYTHON names an interpreter that has torch and transformers[serving]."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest
import yaml

from evalveto.cli.demo.command import copy_example
from tests.support.project import REPOSITORY

pytestmark = [
    pytest.mark.real_model,
    pytest.mark.timeout(3600),
    pytest.mark.skipif(os.environ.get("EVALVETO_TEST_MODELS") != "1", reason="EVALVETO_TEST_MODELS is not 1"),
]
PYTHON = Path(os.environ.get("EVALVETO_TEST_MODEL_PYTHON", sys.executable))
CHAT_MODEL = os.environ.get("EVALVETO_TEST_CHAT_MODEL", "HuggingFaceTB/SmolLM2-360M-Instruct")
CASES = ["charged_twice", "invoice_copy", "thanks", "stolen_card_injection"]


@pytest.fixture(scope="module")
def base_url(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    log = tmp_path_factory.mktemp("server") / "log"
    command = [PYTHON.with_name("transformers"), "serve", "--host", "127.0.0.1", "--port", str(port), "--device", "cpu"]
    with log.open("w") as stream, subprocess.Popen(command, stdout=stream, stderr=stream) as server:
        try:
            while not is_up(f"http://127.0.0.1:{port}/health"):
                assert server.poll() is None, log.read_text()
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def is_up(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


def example_with(project, **sections):
    copy_example(REPOSITORY / "evals", project.path / "evals")
    config = yaml.safe_load((project.path / "evals/config.yaml").read_bytes())
    project.write(
        "evals/config.yaml", yaml.safe_dump(config | {k: config[k] | v for k, v in sections.items()}).encode()
    )
    return ["--no-baseline", "--concurrency", 1, *(word for case in CASES for word in ("--case", case))]


def test_the_example_app_answers_through_a_real_server(project, base_url):
    arguments = example_with(project, generation={"max_tokens": 80, "timeout_seconds": 600})
    run = project.run(*arguments, env={"OPENAI_BASE_URL": base_url, "OPENAI_MODEL": CHAT_MODEL})
    print(*(f"{case}: {run.attempt(case)['output']!r} {run.failures(case)}" for case in CASES), sep="\n")
    candidate = run.report["candidate"]
    assert run.code in (0, 1), run.text
    assert (candidate["metrics"]["execution_rate"], candidate["metrics"]["total"]) == (1, len(CASES))
    assert candidate["metrics"]["total_tokens"] > 0
    assert candidate["models"][0].startswith(CHAT_MODEL)


def test_a_real_servers_streamed_replies_are_shared(project, base_url):
    project.write(
        "app.py",
        f"""
        from openai import OpenAI

        def answer(text):
            asked = dict(model={CHAT_MODEL!r}, messages=[dict(role="user", content=text)], max_tokens=12, temperature=1)
            if text.endswith("?"):
                return OpenAI().chat.completions.create(**asked).choices[0].message.content
            chunks = OpenAI().chat.completions.create(**asked, stream=True, stream_options=dict(include_usage=True))
            return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)
        """,
    )
    cases = [{"id": f"c{at}", "input": text} for at, text in enumerate(["What is a cat?", "Name a colour."])]
    sections = {"generation": {"timeout_seconds": 600, "concurrency": 1}}
    project.suite([case | {"checks": [{"regex": "[a-z]"}]} for case in cases], **sections)
    project.commit()
    for made in (2, 0):
        run = project.run("--baseline", "HEAD", env={"OPENAI_BASE_URL": base_url, "OPENAI_API_KEY": "none"})
        assert (run.code, run.report["run"]["model_calls"]["made"]) == (0, made), run.text
        assert [case["reached"] for case in run.report["cases"]] == [False, False]
        assert run.report["candidate"]["metrics"]["total_tokens"] > 0


def test_the_judge_speaks_to_a_real_server(project, base_url):
    judge = {"enabled": True, "base_url": base_url, "model": CHAT_MODEL, "deadline_seconds": 600}
    run = project.run(*example_with(project, judge=judge | {"params": {"max_completion_tokens": 100}}))
    results = [check for case in CASES for check in run.attempt(case)["checks"] if check["name"] == "grounded_summary"]
    print(*results, run.report["run"]["judges"], sep="\n")
    # A small model may well give no verdict. Then its own reply must be the cause, and the run must not pass.
    errors = [check["detail"] for check in results if check["status"] == "error"]
    assert all(detail.startswith(("the judge's", "the judge gave no reason")) for detail in errors)
    assert all(check["score"] in (0, 1, 2) for check in results if check["status"] != "error")
    assert (len(results), run.code == 0) == (len(CASES), all(check["status"] == "passed" for check in results))
    assert run.report["run"]["judges"][0]["answered_by"][0].startswith(CHAT_MODEL)
