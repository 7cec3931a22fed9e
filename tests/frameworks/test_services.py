"""The manual's recipes for web services, on FastAPI and sse-starlette."""

import re
import socket
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support import frameworks
from tests.support.processes import wait_for

pytestmark = pytest.mark.component

SERVICES = Path(__file__).parent / "services"
MANUAL = (Path(__file__).parents[2] / "docs/reference/apps.md").read_text()


def recipe(sign):
    [text] = [text for text in re.findall(r"(?s)```yaml\n(.*?)```", MANUAL) if sign in text]
    return yaml.safe_load(text)["app"]


def talk(name):
    turns = [{"input": f"I am {name}."}, {"input": "Who am I?"}]
    return {"id": name, "turns": turns, "expected": {"heard": f"I am {name}. Who am I?"}, "checks": ["expected_fields"]}


@pytest.fixture
def chat(project, model):
    model.behaviour = lambda call: {"heard": " ".join(m.text for m in call.messages if m.role == "user")}
    project.env |= frameworks.env() | model.env
    project.write("chat.py", (SERVICES / "chat.py").read_bytes())
    project.write("kept.txt", "9")
    return project


def run(project, *args):
    return project.run("--python", frameworks.python(), *args)


def test_a_chat_that_forgets_its_session_is_blocked(chat):
    chat.suite([talk("Ann"), talk("Bo")], app=recipe('session_id: "{session}"'))
    chat.commit()
    chat.write("kept.txt", "1")
    result = run(chat, "--baseline", "HEAD")
    assert (result.code, result.report["regressed"]) == (1, ["Ann", "Bo"]), result.text


def test_a_service_may_make_the_id_and_its_first_token_can_be_limited(chat):
    thresholds = {"latency_first_token_p95_ms": {"maximum": 30_000}}
    chat.suite([talk("Ann"), talk("Bo")], app=recipe("{reply.conversation_id}"), thresholds=thresholds)
    result = run(chat, "--markdown", chat.scratch / "comment.md")
    assert result.code == 0, result.text
    assert 0 < result.attempt("Ann")["first_token_ms"] < result.attempt("Ann")["latency_ms"]
    assert "First token p50" in (chat.scratch / "comment.md").read_text()


def test_plain_text_is_streamed_and_one_that_breaks_off_is_no_answer(chat):
    app = recipe('session_id: "{session}"')
    app["http"]["url"] = app["http"]["url"].replace("/chat", "/text")
    chat.suite([talk("Ann"), {"id": "cut", "input": "break", "checks": ["json_only"]}], app=app)
    result = run(chat)
    assert (result.attempt("Ann")["status"], result.attempt("cut")["fault"]) == ("passed", "unavailable"), result.text
    assert result.attempt("Ann")["first_token_ms"]
    assert result.code != 0


def test_a_graphs_thread_is_its_session_and_its_last_message_the_answer(chat):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["uvicorn", "graph:app", "--port", str(port)]
    with subprocess.Popen(command, cwd=SERVICES, env=chat.env | {"PYTHONDONTWRITEBYTECODE": "1"}) as server:
        try:
            wait_for(lambda: listens(port), 120)
            chat.suite([talk("Ann"), talk("Bo")], app=recipe("assistant_id"))
            result = chat.run(env={"PREVIEW": f"http://127.0.0.1:{port}/new", "LIVE": f"http://127.0.0.1:{port}/old"})
        finally:
            server.kill()
    assert result.code == 0, result.text
    assert result.attempt("Ann")["first_token_ms"]


STREAMS = """
import { createOpenAI } from "@ai-sdk/openai";
import { streamText } from "ai";
export const result = (prompt) => streamText({ model: createOpenAI().chat("m"), prompt });
export const pieces = (prompt) => result(prompt).textStream;
"""


@pytest.mark.parametrize("name", ["result", "pieces"])
def test_a_node_functions_stream_has_a_first_token(chat, name):
    frameworks.link_node_modules(chat.path)
    chat.write("app.mjs", STREAMS)
    chat.suite([{"id": "a", "input": "Hi", "checks": ["json_only"]}], app={"node": f"app.mjs:{name}", "setup": "none"})
    result = chat.run()
    assert result.code == 0, result.text
    assert 0 < result.attempt("a")["first_token_ms"] <= result.attempt("a")["latency_ms"]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
