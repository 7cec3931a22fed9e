"""The Python tap under the real runner."""

import json

from tests.support.asking import Asking
from tests.support.github_http import Loopback, Reply
from tests.support.providers import Answer

STEPS = """from concurrent.futures import ThreadPoolExecutor
steps = ThreadPoolExecutor().submit(lambda: [chat(text), chat(text)])
return json.loads(steps.result({'c0': FIRST, 'c1': 2.5}.get(text))[0])"""
REDIRECTED = """import httpx
body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]}
reply = httpx.post(os.environ["MOVED"] + "/v1/chat/completions", json=body, follow_redirects=True)
return json.loads(reply.json()["choices"][0]["message"]["content"])"""


def test_a_new_deadline_over_two_steps_shows_and_an_ample_one_costs_nothing(project, model):
    asking = Asking(project, model)
    model.behaviour = lambda call: Answer(json.dumps({"label": "yes"}), delay=0.15)
    asking.start(STEPS.replace("FIRST", "None"), size=2)
    asking.run()
    result = asking.run(body=STEPS.replace("FIRST", "0.22"))
    assert (result.code, result.report["regressed"]) == (1, ["c0"]), result.text
    assert {call.text for call in result.calls} == {"c0"}
    assert result.attempt("c1")["latency_ms"] >= 290  # what was waited out and what was skipped


def test_a_redirected_request_counts_once(project, model):
    asking = Asking(project, model)
    with Loopback(lambda request: Reply(307, b"", {"Location": model.origin + request.path})) as moved:
        project.env["MOVED"] = moved.origin
        asking.start(REDIRECTED, size=2)
        result = asking.run()
        moved.shutdown()
    spent = result.report["run"]["model_calls"]
    assert (result.code, len(result.calls), spent["made"], spent["reused"]) == (0, 2, 2, 2), result.text
    assert result.attempt("c0")["usage"]["total_tokens"] == 120
