"""What goes to each provider, and what comes of each kind of reply."""

import json
import threading
from collections import Counter

import pytest

from evalveto.formats.judge import moving_alias
from tests.support.github_http import Reply
from tests.support.model_server import (
    KEY,
    anthropic_error,
    chat_reply,
    messages_reply,
    openai_error,
    verdict,
)

MANY = {f"case_{number}": f"answer {number}" for number in range(30)}


def result_of(run, case_id):
    (check,) = run.attempt(case_id)["checks"]
    return check


@pytest.mark.parametrize(
    ("provider", "settings", "path"),
    [
        ("openai", {}, "/v1/chat/completions"),
        ("azure", {}, "/openai/v1/chat/completions"),
        ("azure", {"api_version": "2024-10-21"}, "/openai/deployments/judge-2030-01-01/chat/completions"),
        ("anthropic", {}, "/v1/messages"),
    ],
)
def test_each_provider_takes_the_default_request(judged, model_server, provider, settings, path):
    model_server.judge = lambda answer: verdict(int(answer))
    run = judged({"good": "2", "slip": "1", "bad": "0"}, provider, settings).run()
    assert (run.code, run.report["candidate"]["metrics"]["judge_score"]) == (1, 1)
    assert [run.case(name)["candidate"]["status"] for name in ("good", "slip", "bad")] == ["passed", "passed", "failed"]
    assert run.failures("bad") == {"faithful": "score 0, below the minimum of 1: [text withheld]"}
    assert [(request.path, request.reply.status) for request in model_server.requests] == [(path, 200)] * 5
    assert '"enum":[0,1,2]' in model_server.requests[0].body.decode()
    (version,) = run.report["run"]["judges"]
    assert (version["provider"], version["answered_by"], version["template"]) == (provider, ["judge-2030-01-01"], 1)
    assert version["parameters"] == (
        {"temperature": 0, "max_tokens": 4096}
        if provider == "anthropic"
        else {"temperature": 0, "seed": 0, "max_completion_tokens": 4096}
    )
    assert version["verdict_schema"]["required"] == ["reason", "score"]


@pytest.mark.parametrize(
    ("provider", "unknown", "refused", "sent"),
    [
        ("openai", set(), ["temperature"], {"seed": 0, "max_completion_tokens": 4096}),
        ("anthropic", {"output_config"}, ["output_config", "temperature"], {"max_tokens": 4096}),
        (
            "openai",
            {"seed", "response_format", "max_completion_tokens"},
            ["max_completion_tokens", "response_format", "seed"],
            {"temperature": 0, "max_tokens": 4096},
        ),
    ],
)
def test_a_refused_field_is_dropped_for_the_rest_of_the_run(judged, model_server, provider, unknown, refused, sent):
    model_server.reasoning, model_server.unknown_fields = "temperature" in refused, unknown
    run = judged(MANY, provider).run("--concurrency", 1)
    assert run.code == 0, run.text
    assert Counter(request.reply.status for request in model_server.requests) == {400: len(refused), 200: len(MANY)}
    (version,) = run.report["run"]["judges"]
    assert (version["refused_parameters"], version["parameters"]) == (refused, sent)
    assert any("may vary more" in note for note in run.report["run"]["notes"])


def test_params_add_replace_and_remove_fields(judged, model_server):
    params = {"seed": None, "max_tokens": 50, "reasoning_effort": "low", "response_format": {"type": "json_object"}}
    assert judged({"one": "x"}, judge={"params": params}).run().code == 0
    sent = {key: value for key, value in model_server.requests[0].json.items() if key not in ("model", "messages")}
    assert sent == {"temperature": 0} | {key: value for key, value in params.items() if value}


@pytest.mark.parametrize(
    ("provider", "replies"),
    [
        (
            "openai",
            {
                "cut off": chat_reply(verdict(2), "length"),
                "refused: ": chat_reply(verdict(2), refusal="I can't help with that."),
                "refused (content_filter)": chat_reply(verdict(2), "content_filter"),
                "has no text": chat_reply(None),
                "<html>": Reply(200, b"<html>Sign in</html>"),
                "not one JSON object": "Sure! I give it a 2.",
                "`true`, not a whole number": verdict(True),
                "HTTP 400": openai_error(400, "Too long.", "messages", "context_length_exceeded"),
                # The request's own fields in an error are no refusal of them.
                "HTTP 422": Reply(422, {"detail": [{"loc": ["body", "messages"], "input": {"temperature": 0}}]}),
            },
        ),
        (
            "anthropic",
            {
                "cut off": messages_reply(verdict(2), "max_tokens"),
                "refused": messages_reply(verdict(2), "refusal"),
                "has no text": messages_reply(""),
            },
        ),
    ],
)
def test_a_reply_without_a_verdict_is_an_error_and_no_score(judged, model_server, provider, replies):
    names = {f"case_{number}": detail for number, detail in enumerate(replies)}
    model_server.judge = replies.get
    run = judged(names, provider, case={"critical": True}).run()
    assert (run.code, run.rules, run.report["critical_vetoes"]) == (3, ["judge"], [])
    assert run.report["candidate"]["metrics"]["judge_score"] is None
    assert Counter(model_server.answers) == {name: 1 if name.startswith("HTTP") else 2 for name in replies}
    assert run.report["run"]["judges"][0]["answered_by"] == ["judge-2030-01-01"]
    for name, detail in names.items():
        assert result_of(run, name)["status"] == "error"
        assert detail in result_of(run, name)["detail"]


def test_passing_faults_are_retried(judged, model_server):
    faults = {
        "throttled": [openai_error(429, "Slow down.", code="rate_limit_exceeded", headers={"retry-after-ms": 20})],
        "down": [openai_error(500, "Oops.")],
        "overloaded": [anthropic_error(529, "Overloaded", "overloaded_error")],
        "passed on in a 200": [Reply(200, {"error": {"code": 429, "message": "Slow down."}}, {"retry-after": 0})],
        "no verdict": ["Let me think about it."],
    }
    model_server.judge = lambda answer: faults[answer].pop() if faults[answer] else verdict(2)
    run = judged({name: name for name in faults}).run()
    assert (run.code, run.report["run"]["retries"], len(model_server.requests)) == (0, 5, 10)


def test_a_wait_that_the_provider_asks_for_may_outlast_the_deadline(judged, model_server):
    replies = [verdict(2), openai_error(429, "Slow down.", headers={"retry-after": 1.2})]
    model_server.judge = lambda answer: replies.pop()
    run = judged({"one": "x"}, judge={"deadline_seconds": 1}).run()
    assert run.code == 0, run.text


def test_compatible_servers_refusals_of_a_field_are_understood(judged, model_server):
    gemini = [{"error": {"code": 400, "message": 'Invalid JSON payload received. Unknown name "seed".'}}]
    mistral = {"message": {"detail": [{"type": "extra_forbidden", "loc": ["body", "max_completion_tokens"]}]}}
    replies = [verdict(2), Reply(422, mistral), Reply(400, gemini)]
    model_server.judge = lambda answer: replies.pop()
    run = judged({"one": "x"}).run()
    assert (run.code, run.report["run"]["judges"][0]["refused_parameters"]) == (0, ["max_completion_tokens", "seed"])


@pytest.mark.parametrize(
    ("provider", "reply"),
    [
        ("openai", openai_error(401, f"Incorrect API key provided: {KEY}", code="invalid_api_key")),
        ("openai", openai_error(429, "You exceeded your quota.", code="insufficient_quota")),
        ("openai", openai_error(404, "The model does not exist.", code="model_not_found")),
        ("openai", openai_error(429, "Slow down.", headers={"retry-after": 150})),
        ("anthropic", anthropic_error(400, "Your credit balance is too low to access the Anthropic API.")),
        ("anthropic", anthropic_error(429, "Limit.", details={"error_code": "enforced_spend_limit_reached"})),
    ],
)
def test_a_bad_key_or_a_spent_quota_stops_all_calls(judged, model_server, provider, reply):
    model_server.judge = lambda answer: reply
    run = judged(MANY, provider).run("--concurrency", 1)
    assert (run.code, run.rules, len(model_server.requests)) == (3, ["judge"], 1)
    assert f"HTTP {reply.status}" in run.report["reasons"][0]["detail"]
    assert KEY not in run.text + json.dumps(run.report)


def test_a_stopped_judge_leaves_another_checks_block_standing(judged, model_server):
    model_server.key = "another"
    run = judged({"prose": "no JSON"}, case={"checks": ["faithful", "json_only"]}).run()
    assert (run.code, result_statuses(run, "prose")) == (1, ["error", "failed"])


def result_statuses(run, case_id):
    return [check["status"] for check in run.attempt(case_id)["checks"]]


def test_a_judge_that_hangs_is_given_up_after_a_few_deadlines(judged, model_server):
    model_server.judge = lambda answer: model_server.closing.wait() and verdict(2)
    run = judged(MANY, judge={"deadline_seconds": 0.3, "concurrency": 5}).run()
    assert (run.code, run.rules) == (3, ["judge"])
    assert len(model_server.requests) < 20
    assert all("deadline_seconds" in result_of(run, name)["detail"] for name in MANY)


@pytest.mark.slow
def test_waiting_in_the_queue_does_not_count_against_the_deadline(judged, model_server):
    model_server.judge = lambda answer: threading.Event().wait(0.1) or verdict(2)
    run = judged(MANY, judge={"deadline_seconds": 2, "concurrency": 1}).run()
    assert run.code == 0, run.text


@pytest.mark.slow
def test_a_local_judge_that_takes_one_request_at_a_time_is_no_outage(judged, model_server):
    its_turn = threading.Lock()

    def one_at_a_time(answer):
        with its_turn:
            return threading.Event().wait(0.08) or verdict(2)

    model_server.judge = one_at_a_time
    run = judged(MANY, judge={"deadline_seconds": 1}).run()
    assert run.code == 0, run.text


def test_a_missing_key_stops_the_run_before_any_call(judged, model_server):
    project = judged({"one": "x"}, judge={"api_key_env": "JUDGE_LOGIN"})
    run = project.run()
    assert (run.code, run.rules, run.report["run"]["calls"]) == (3, ["environment"], 0)
    assert "`JUDGE_LOGIN`" in run.text
    # Its name doesn't look secret, and the server repeats it.
    run = project.run(env={"JUDGE_LOGIN": "plain words\n"})
    assert "Incorrect API key" in run.text
    assert "plain words" not in run.text + json.dumps(run.report)


def test_a_local_server_needs_no_key_and_may_be_named_by_the_environment(judged, model_server):
    model_server.key = None
    project = judged({"one": "x"}, judge={"base_url": None})
    run = project.run(env={"OPENAI_API_KEY": "", "OPENAI_BASE_URL": f"{model_server.origin}/v1/"})
    assert (run.code, model_server.requests[0].headers["Authorization"]) == (0, None)


def test_moving_aliases():
    moving = (
        "gpt-4o gpt-5.1 o3-mini chatgpt-4o-latest openai/gpt-4.1-mini claude-sonnet-4-5 gemini-2.5-pro llama3:latest"
    )
    fixed = (
        "gpt-4o-2024-08-06 gpt-4-0613 claude-haiku-4-5-20251001 claude-sonnet-4-6 gpt-oss-20b gpt-6-luna offline-rules"
    )
    assert list(filter(moving_alias, f"{moving} {fixed}".split())) == moving.split()
