"""The loopback model, as the providers' own SDKs read it. The other tests here rely on it."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support import frameworks
from tests.support.providers import Answer, Model, ToolCall, Usage

pytestmark = pytest.mark.component

CLIENTS = Path(__file__).parent / "provider_clients"
USAGE = Usage(input=1000, cached=900, output=550, reasoning=500)
# What the SDK calls input and output, since the APIs differ in what those include.
COUNTS = {"chat": [1000, 550], "azure": [1000, 550], "responses": [1000, 550], "messages": [100, 550]}
COUNTS |= {"gemini": [1000, 50], "converse": [100, 550], "invoke": [100, 550]}
NODE = ["chat", "responses", "messages", "gemini", "converse"]


def behaviour(call):
    if call.text.isdigit():
        return int(call.text)
    if call.text in ("error", "cut", "hang up"):
        return Answer("one two three four", fault=call.text)
    if not call.results:
        return ToolCall("weather", {"city": "São Paulo"})
    return Answer(f"{call.system} {call.tools[0]}: sunny" * ("sunny" in call.results[0]), usage=USAGE, gzip=True)


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """For each language, what each client made of each input."""
    folder = tmp_path_factory.mktemp("clients")
    frameworks.link_node_modules(folder)
    (folder / "clients.mjs").write_bytes((CLIENTS / "clients.mjs").read_bytes())
    commands = {"python": [frameworks.python(), CLIENTS / "clients.py"], "node": [frameworks.node(), "clients.mjs"]}
    model = Model(behaviour)
    env = os.environ | frameworks.env() | model.env
    try:
        return {name: json.loads(subprocess.check_output(run, cwd=folder, env=env)) for name, run in commands.items()}
    finally:
        model.close()


@pytest.mark.parametrize("mode", ["whole", "streamed"])
@pytest.mark.parametrize(("language", "api"), [*(("python", api) for api in COUNTS), *(("node", api) for api in NODE)])
def test_an_sdk_goes_through_a_tool_loop_and_meets_each_fault(seen, language, api, mode):
    outcomes = seen[language][f"{api} {mode}"]
    assert outcomes.pop("Weather?") == [{"city": "São Paulo"}, "Be brief. weather: sunny", *COUNTS[api]]
    assert list(outcomes) == ["429", "error", "cut", "hang up"]
    assert all(outcome.startswith("raised") for outcome in outcomes.values()), outcomes
    assert "429" in outcomes["429"] or "Throttling" in outcomes["429"]


def test_embeddings_agree_across_the_apis(seen):
    first, *others = seen["python"]["embeddings"]
    assert sum(value**2 for value in first) == pytest.approx(1)
    assert others == [pytest.approx(first)] * 2


def test_the_responses_api_knows_only_what_it_has_stored(seen):
    assert seen["python"]["unknown"] == {"response": 400, "unstored": 400, "item": 404, "tool call": 400}
