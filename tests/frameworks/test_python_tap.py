"""An app on the real SDKs and frameworks pays once for each request, with no change to its code."""

import json
import subprocess
from collections import Counter
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from evalveto.call.model.protocol import GO
from tests.support import frameworks
from tests.support.project import Project
from tests.support.providers import Answer, Model, ToolCall
from tests.support.tap_runner import TapRunner

pytestmark = pytest.mark.component

APP = Path(__file__).parent / "tapped_apps" / "clients.py"
CLIENTS = [
    *("chat", "chat streamed", "chat raw", "async chat streamed", "azure", "embeddings"),
    *("responses", "responses streamed", "anthropic", "anthropic streamed", "async anthropic"),
    *("google tools", "google streamed", "async google", "async google streamed"),
    *("bedrock", "bedrock streamed", "bedrock embeddings"),
    *("langgraph tools", "langgraph streamed tools", "async langgraph tools"),
    *("pydantic-ai tools", "pydantic-ai streamed tools", "agents tools", "agents streamed tools"),
    *("litellm", "litellm streamed", "async litellm", "async litellm streamed"),
]
HURRIED = ["chat hurried", "bedrock hurried", "async litellm hurried"]
# These differ between any two requests of AWS's client; its user agent lists its features in any order.
CHANGING = {"amz-sdk-invocation-id", "x-amz-date", "authorization", "user-agent"}


def behaviour(call):
    if call.tools and not call.results:
        return Answer(tool_calls=[ToolCall("weather", {"city": "Oslo"}, id="call_1")])
    return Answer("It is sunny.", gzip=True, delay=0.5 * ("hurried" in call.text))


def expected(name):
    return {"said": 32 if "embeddings" in name else "It is sunny."}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Unwatched; under a runner that only listens; cold; and warm, after a change that hurries three cases."""
    project = Project(tmp_path_factory.mktemp("clients"))
    with closing(Model(behaviour)) as model, TapRunner(lambda told: GO) as listener:
        project.env |= frameworks.env() | model.env
        project.write("app.py", APP.read_bytes())
        cases = [
            {"id": name.replace(" ", "_"), "input": name, "expected": expected(name)} for name in CLIENTS + HURRIED
        ]
        project.suite(
            [case | {"checks": ["expected_fields"]} for case in cases],
            app={"python": "app:answer", "start_timeout_seconds": 240},
        )
        project.commit()

        def with_calls(result):
            calls = model.calls
            model.reset()
            return result, calls

        def script(env):
            return with_calls(subprocess.check_output([frameworks.python(), APP, *CLIENTS], env=env))

        def run():
            return with_calls(project.run("--baseline", "HEAD", "--python", frameworks.python()))

        answers, plain_calls = script(project.env)
        assert json.loads(answers) == {name: expected(name) for name in CLIENTS}
        script(listener.env(**project.env))
        cold, cold_calls = run()
        project.write("app.py", APP.read_bytes().replace(b"HURRIED = None", b"HURRIED = 0.2"))
        warm, warm_calls = run()
    return SimpleNamespace(**locals())


@pytest.mark.parametrize("name", CLIENTS)
def test_a_client_pays_for_one_side_and_then_for_none(runs, name):
    cold, warm = (Counter(call.text for call in calls) for calls in (runs.cold_calls, runs.warm_calls))
    assert (cold[name], warm[name]) == (2 if "tools" in name else 1, 0)
    for result in (runs.cold, runs.warm):
        case = result.case(name.replace(" ", "_"))
        assert (case["reached"], case["candidate"]["attempts"][0]["status"]) == (False, "passed")


def test_the_calls_that_the_report_counts_are_those_that_the_provider_got(runs):
    spent = runs.cold.report["run"]["model_calls"]
    assert (runs.cold.code, spent["made"], spent["reused"]) == (0, len(runs.cold_calls), len(runs.cold_calls))


@pytest.mark.parametrize("name", CLIENTS)
def test_the_provider_gets_what_it_would_get_unwatched(runs, name):
    def first_request(calls):
        request = next(call.request for call in calls if call.text == name)
        changing = CHANGING if "bedrock" in name else ()
        return (
            request.target,
            [pair for pair in request.headers.items() if pair[0].lower() not in changing],
            request.body,
        )

    assert first_request(runs.cold_calls) == first_request(runs.plain_calls)


def test_a_new_short_time_out_is_caught(runs):
    hurried = sorted(name.replace(" ", "_") for name in HURRIED)
    assert (runs.warm.code, sorted(runs.warm.report["regressed"])) == (1, hurried), runs.warm.text


def test_under_their_defaults_clients_have_time_for_a_slow_model_and_none_of_it_is_waited_out(runs):
    assert len(runs.listener.told) == len(runs.plain_calls)
    for told in runs.listener.told:
        assert told.ask.timeout is None or told.ask.timeout >= 60, told.body
        assert told.ask.most_skipped is None, told.body
