"""`evalveto compare --model`, on the real SDKs, through each kind of tap."""

import shutil
from pathlib import Path

import pytest

from tests.support import frameworks
from tests.support.providers import Answer, ToolCall

pytestmark = pytest.mark.component

HERE = Path(__file__).parent
PYTHON = """
    import openai

    async def answer(text):
        kind, mode = text.split()
        client = openai.AsyncAzureOpenAI() if kind == "azure" else openai.AsyncOpenAI()
        asked = {"model": "m", "messages": [{"role": "user", "content": text}]}
        if mode == "whole":
            return (await client.chat.completions.create(**asked)).choices[0].message.content
        stream = await client.chat.completions.create(**asked, stream=True)
        return "".join([choice.delta.content or "" async for chunk in stream for choice in chunk.choices])
"""
CURL = """
    curl -sf "$OPENAI_BASE_URL/chat/completions" -H "Content-Type: application/json" \\
      -d '{"model": "m", "messages": [{"role": "user", "content": "Hello"}]}' | grep -o "It is [a-z]*"
"""
APPS = {
    "python": (["openai", "azure"], {"app": {"python": "app:answer"}}),
    "node": (
        ["openai", "anthropic", "gemini", "responses"],
        {"app": {"node": "app.mjs:answer", "shared_files": ["node_modules"]}},
    ),
    "gateway": (["curl"], {"app": {"command": ["sh", "app.sh"]}, "model_calls": {"base_url_env": ["OPENAI_BASE_URL"]}}),
}


@pytest.mark.parametrize("kind", APPS)
def test_the_app_gets_the_other_model_s_answers(project, model, kind):
    def behaviour(call):
        if call.tools and not call.results:
            return ToolCall("weather", {"city": "Oslo"})
        return Answer("It is sunny." if call.model == "better" else "It is grey.", gzip=True)

    model.behaviour = behaviour
    project.env |= model.env | frameworks.env()
    frameworks.link_node_modules(project.path)
    for file in ("node_tap/app.mjs", "provider_clients/clients.mjs"):
        shutil.copy(HERE / file, project.path)
    project.write("app.py", PYTHON)
    project.write("app.sh", CURL)
    clients, sections = APPS[kind]
    inputs = [f"{client} {mode}" for client in clients for mode in ("whole", "streamed")]
    project.suite([{"input": text, "checks": [{"contains": "sunny"}]} for text in inputs], **sections)
    result = project.run("--model", "better", "--python", frameworks.python(), command="compare")
    assert result.code == 0, result.text
    figures = [variant["figures"] for variant in result.report["variants"]]
    assert [(one["pass_rate"], one["errors"]) for one in figures] == [(0, 0), (1, 0)], result.text
    assert 2 * [call.model for call in model.calls].count("better") == len(model.calls)
