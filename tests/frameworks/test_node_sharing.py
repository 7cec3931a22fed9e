"""Node apps on the real SDKs, through `evalveto run`, with no wiring of their own."""

import json
import shutil
from pathlib import Path

import pytest

from evalveto.call.model import protocol
from tests.support import frameworks
from tests.support.providers import Answer, ToolCall
from tests.support.tap_runner import TapRunner

pytestmark = pytest.mark.component

HERE = Path(__file__).parent
SDKS = ["openai", "anthropic", "gemini", "converse", "chat", "responses", "messages"]  # the last three are Vercel's
INPUTS = [f"{sdk} {mode}" for sdk in SDKS for mode in ("whole", "streamed")]
VARYING = {"amz-sdk-invocation-id", "authorization", "x-amz-date"}
SERVICE = """
    import express from "express";
    import { answer } from "./app.mjs";

    express()
      .use(express.json(), async (request, response) => response.send(await answer(request.body.input)))
      .listen(process.env.PORT, "127.0.0.1");
"""
COMMAND = """
    import { readFileSync } from "node:fs";
    import OpenAI from "openai";

    const messages = [{ role: "user", content: JSON.parse(readFileSync(0, "utf8")).input }];
    const reply = await new OpenAI({ maxRetries: 0 }).chat.completions.create({ model: "m", messages });
    console.log(reply.choices[0].message.content);
    process.exit();
"""
APPS = {
    "service": {"http": {"start": ["node", "service.mjs"], "url": "http://127.0.0.1:{port}/"}},
    "worker": {"node": "app.mjs:answer"},
    "command": {"command": ["node", "command.mjs"]},
}


def behaviour(call):
    return (
        Answer("It is sunny.", gzip=True) if call.results or not call.tools else ToolCall("weather", {"city": "Oslo"})
    )


@pytest.fixture
def start(project, model):
    def start(kind, inputs=INPUTS, **sections):
        cases = [{"id": text.replace(" ", "-"), "input": text, "checks": ["sunny"]} for text in inputs]
        app = APPS[kind] | {"shared_files": ["node_modules"]}
        project.suite(cases, app=app, checks={"sunny": {"type": "contains", "value": "sunny"}}, **sections)
        base = project.commit()
        project.write("style.css", f"/* {base} */")
        return base

    model.behaviour = behaviour
    project.env |= model.env | frameworks.env()
    project.write(".gitignore", "node_modules\nreports/\n")
    frameworks.link_node_modules(project.path)
    for file in ("node_tap/app.mjs", "provider_clients/clients.mjs"):
        shutil.copy(HERE / file, project.path)
    project.write("service.mjs", SERVICE)
    project.write("command.mjs", COMMAND)
    return start


def first_requests(model):
    """The later ones hold the model's ids, which are new each time."""
    return {
        call.text: (
            call.request.target,
            [header for header in call.request.headers.items() if header[0].lower() not in VARYING],
            call.request.body,
        )
        for call in model.calls
        if not call.results
    }


@pytest.mark.parametrize("kind", ["service", "worker"])
def test_every_sdk_pays_once_and_sends_what_it_sends_unwatched(project, model, start, kind):
    start(kind, model_calls={"watch": False})
    assert project.run().code == 0
    unwatched = first_requests(model)
    base = start(kind)
    for made in (2 * len(INPUTS), 0):
        model.reset()
        result = project.run("--baseline", base)
        assert (result.code, len(model.calls)) == (0, made), result.text
        assert not made or first_requests(model) == unwatched
        for case in result.report["cases"]:
            attempt = case["candidate"]["attempts"][0]
            assert (case["reached"], attempt.get("usage", {}).get("input_tokens")) == (False, 200), case["id"]


def test_a_command_pays_once_and_a_new_short_limit_is_caught(project, model, start):
    model.behaviour = lambda call: Answer("It is sunny.", delay=0.4)
    base = start("command", ["one", "two"])
    for made in (2, 0):
        model.reset()
        result = project.run("--baseline", base)
        assert (result.code, len(model.calls)) == (0, made), result.text
        assert [case["reached"] for case in result.report["cases"]] == [False, False]
    impatient = COMMAND.replace("0 }", "0, timeout: 200 }").replace("messages });", "messages }).catch(() => {});")
    project.write("command.mjs", impatient.replace("reply.", "reply?."))
    result = project.run("--baseline", base, "--case", "one")
    assert (result.code, result.report["regressed"]) == (1, ["one"]), result.text


def test_no_sdk_reports_a_short_limit_under_its_defaults(project, model, start):
    script = f"""
        import {{ answer }} from "{project.path}/app.mjs";
        for (const input of {json.dumps(INPUTS)}) await answer(input);
    """
    with TapRunner(lambda told: protocol.GO) as runner:
        variables = model.env | frameworks.env() | {protocol.CALL_VARIABLE: "1"}
        runner.run(frameworks.node(), "--input-type=module", "-e", script, **variables)
    assert len(runner.told) == 2 * len(INPUTS)
    assert [(told.ask.url, told.ask.timeout) for told in runner.told if (told.ask.timeout or 600) < 290] == []
    assert {told.end and told.end.broke for told in runner.told} == {None}
