"""The readers of model traffic, on the bytes that the real SDKs send."""

import json
import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest

from evalveto.traces.model.replies import read_reply
from evalveto.traces.model.requests import PATHS, parts, read_request
from evalveto.traces.model.steps import tool_steps
from tests.support import frameworks
from tests.support.providers import Answer, Model, ToolCall, Usage
from tests.traces.model.test_requests import MODELS, OTHERS

pytestmark = pytest.mark.component

CLIENTS = Path(__file__).parent / "provider_clients"


class Recorded(Model):
    """Keeps each exchange as the readers see it."""

    def __init__(self, behaviour):
        super().__init__(behaviour)
        self.exchanges = []

    def _serve(self, request):
        reply = super()._serve(request)
        if isinstance(reply.body, Iterator):
            reply = type(reply)(reply.status, b"".join(reply.body), reply.headers)
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        sent = read_request(self.origin + request.target, request.body)
        assert sent, request.target
        self.exchanges.append((sent, read_reply(sent, reply.status, {}, body)))
        return reply


def behaviour(call):
    if call.text != "Weather?" and call.tools:
        return 400  # the clients' other inputs, which ask for faults
    calls = [ToolCall("weather", {"city": "São Paulo"})] * (not call.results)
    return Answer("" if calls else "Sunny", calls, Usage(input=1000, cached=900, output=550, reasoning=500))


@pytest.mark.parametrize("language", ["python", "node"])
def test_each_sdks_tool_loop_is_read(language, tmp_path):
    frameworks.link_node_modules(tmp_path)
    (tmp_path / "clients.mjs").write_bytes((CLIENTS / "clients.mjs").read_bytes())
    run = [frameworks.python(), CLIENTS / "clients.py"] if language == "python" else [frameworks.node(), "clients.mjs"]
    with closing(Recorded(behaviour)) as model:
        subprocess.check_output(run, cwd=tmp_path, env=os.environ | frameworks.env() | model.env)
    assert len(model.exchanges) == len(model.requests)
    assert all(reply.is_whole or reply.error["status"] in (400, 404) for _, reply in model.exchanges)
    loops = defaultdict(list)
    for sent, reply in model.exchanges:
        if reply.is_whole and "weather" in str(sent.body):
            loops[sent.api, sent.url, sent.body.get("stream")].append((sent, reply))
    assert {api for api, *_ in loops} == {"chat", "responses", "anthropic", "gemini", "converse"}
    for pair in loops.values():
        [step] = tool_steps(pair)
        sent = pair[0][0]
        assert (step.name, step.arguments) == ("weather", {"city": "São Paulo"}), sent.url
        assert "sunny" in str(step.result), sent.url
        assert [reply.tokens[:3] for _, reply in pair] == [(1000, 550, 900)] * 2, sent.url
        assert {"model", "system prompt", "user message", "tool weather"} <= {part.place for part in parts(sent)}
        assert sent.state == "none", sent.url


def test_javascript_reads_the_paths_alike():
    paths = [row[0].partition("?")[0] for row in [*MODELS, *OTHERS.values()]]
    script = f"console.log(JSON.stringify({json.dumps(paths)}.map((p) => new RegExp({json.dumps(PATHS)}).test(p))))"
    matched = json.loads(subprocess.check_output([frameworks.node(), "-e", script]))
    assert matched == [bool(re.search(PATHS, path)) for path in paths]
