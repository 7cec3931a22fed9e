"""Which replies are shared, and which never are."""

import json
import os
import signal
import sqlite3
import subprocess
import threading
from contextlib import closing

import pytest

from tests.support.asking import PLAIN, Asking
from tests.support.project import EVALVETO
from tests.support.providers import KEY, Answer, Model, ToolCall, Usage

YES, NO = '{"label": "yes"}', '{"label": "no"}'


@pytest.fixture
def asking(project, model):
    return Asking(project, model)


def replies_file(project):
    return project.scratch / "cache/replies/replies.sqlite"


def test_a_change_pays_only_for_the_cases_that_it_reaches(asking):
    asking.start(size=20)
    cold = asking.run(body=f"# a comment\n{PLAIN}")
    assert (cold.code, len(cold.calls), cold.reached) == (0, 20, []), cold.text
    assert {case["reached"] for case in cold.report["cases"]} == {False}
    spent = cold.report["run"]["model_calls"]
    assert (spent["made"], spent["reused"], spent["tokens"]) == (20, 20, 20 * 120)
    assert spent["cost"] == pytest.approx(20 * (100 * 0.15 + 20 * 0.6) / 1e6)

    warm = asking.run(body=f"# another\n{PLAIN}")
    assert (warm.code, warm.calls, warm.report["run"]["model_calls"]["cost"]) == (0, [], 0)
    assert warm.report["candidate"]["metrics"]["cost"] == pytest.approx(spent["cost"])

    tenth = asking.run(body="return json.loads(chat(text, 'Be brief.' if text in ('c3', 'c4') else 'Label it.'))")
    assert (tenth.code, len(tenth.calls), tenth.reached) == (0, 2, ["c3", "c4"])

    for option in ("--no-cache", "--scheduled"):
        assert len(asking.run(option, body=PLAIN).calls) == 20
    assert len(asking.run("--fresh", command="accept").calls) == 20


def test_a_bug_in_parsing_is_caught_on_old_replies_and_confirmed_with_new_ones(asking):
    asking.start()
    asking.run()
    broken = "found = json.loads(chat(text))\nreturn {'label': 'no'} if text == 'c2' else found"
    result = asking.run(body=broken)
    assert (result.code, result.report["regressed"], result.reached) == (1, ["c2"], ["c2"]), result.text
    confirmations = result.case("c2")["candidate"]["confirmations"]
    assert [call.text for call in result.calls] == ["c2"] * len(confirmations)
    assert (len(confirmations) >= 4, result.report["run"]["tries"]) == (True, 1)

    again = asking.run()
    assert (again.code, again.report["run"]["tries"]) == (1, 2)
    assert [call.text for call in again.calls] == ["c2"] * (1 + len(confirmations))
    assert "second try" in again.stdout


def test_attempts_and_repeated_requests_stay_samples_of_their_own(asking):
    asking.model.behaviour = lambda call: {"label": "yes", "nth": call.nth}
    body = "return json.loads(chat(text)) | {'again': json.loads(chat(text))['nth']}"
    asking.start(body, size=2, generation={"attempts_per_case": 3}, report={"include_raw_outputs": True})
    result = asking.run()
    assert (len(result.calls), result.reached) == (12, [])
    outputs = [attempt["output"] for attempt in result.case("c0")["candidate"]["attempts"]]
    assert sorted(number for one in outputs for number in (one["nth"], one["again"])) == [1, 2, 3, 4, 5, 6]


def test_no_reply_is_served_for_another_address_key_or_version(asking):
    with closing(Model(lambda call: 1.0)) as other:
        asking.start(size=4)
        asking.run()
        body = """
options = {'c0': {'Authorization': 'Bearer other'}, 'c1': {'path': '/chat/completions?api-version=2'},
           'c2': {'OpenAI-Beta': 'v2'}, 'c3': {'User-Agent': 'new', 'X-Request-Id': str(uuid.uuid4())}}
return json.loads(chat(text, **options[text]))"""
        result = asking.run(body=body)
        assert sorted(call.text for call in result.calls) == result.reached == ["c0", "c1", "c2"]
        asking.run(body=PLAIN, env=other.env)
        assert len(other.calls) == 4


@pytest.mark.slow
def test_a_time_out_shorter_than_the_reply_took_is_not_hidden(asking):
    asking.model.behaviour = lambda call: Answer(YES, delay=0.3 if call.text == "c1" else 0)
    asking.start(size=3)
    body = (
        "try:\n    return json.loads(chat(text, timeout=0.15 if text == 'c1' else 9))\nexcept OSError:\n    return {}"
    )
    for cache in ("cold", "warm"):
        result = asking.run(body=body)
        assert (result.code, result.report["regressed"]) == (1, ["c1"]), (cache, result.text)


@pytest.mark.parametrize(
    "sections",
    [
        {"thresholds": {"latency_p95_ms": {"maximum": 30_000}}},
        {"checks": {"latency": {"maximum_ms": 30_000}}, "suite": {"default_checks": ["latency"]}},
        {"model_calls": {"share": False}},
    ],
)
def test_real_calls_are_made_where_the_suite_needs_them(asking, sections):
    asking.app(PLAIN)
    case = {"id": "a", "input": "a"} | ({} if "checks" in sections else {"expected": YES, "checks": ["contains"]})
    asking.project.suite([case | ({} if "checks" in sections else {"expected": "yes"})], **sections)
    asking.project.commit()
    for _ in range(2):
        result = asking.run()
        assert (result.code, len(result.calls), result.report["run"]["model_calls"]["made"]) == (0, 2, 2), result.text


def test_a_fault_of_the_provider_that_the_app_hides_is_neither_its_answer_nor_kept(asking):
    faults = {"c0": 429, "c1": 503, "c2": Answer(YES, fault="cut"), "c3": Answer(fault="hang up")}
    asking.model.behaviour = lambda call: faults.get(call.text, 1.0) if call.nth <= 2 else 1.0
    falls_back = "try:\n    return json.loads(chat(text))\nexcept Exception:\n    return {'label': 'unknown'}"
    asking.start(falls_back, critical=faults)
    result = asking.run()
    assert (result.code, result.report["candidate"]["metrics"]["passed"], result.reached) == (0, 6, []), result.text

    asking.model.behaviour = lambda call: 401
    refused = asking.run("--no-cache")
    assert (refused.code, refused.rules) == (3, ["provider"])
    assert "HTTP 401" in refused.stdout


def test_the_providers_state_is_shared_by_the_sides_but_not_across_runs(asking):
    body = """
first = post({'model': 'gpt-4o-mini', 'input': text}, '/responses')
second = post({'model': 'gpt-4o-mini', 'input': 'Sure?', 'previous_response_id': first['id']}, '/responses')
return json.loads(second['output'][-1]['content'][0]['text'])"""
    stateless = "first = post({'model': 'gpt-4o-mini', 'input': text}, '/responses')\nreturn {'label': 'yes'}"
    asking.start(stateless, size=2)
    asking.run()
    asking.model.stored.clear()
    begins = asking.run(body=body)
    assert (begins.code, begins.report["candidate"]["metrics"]["passed"]) == (0, 2), begins.text
    asking.project.commit()
    for _ in range(2):
        asking.model.stored.clear()
        result = asking.run()
        assert (result.code, len(result.calls), result.reached) == (0, 4, []), result.text


def test_ignored_text_restores_sharing(asking):
    body = "return json.loads(chat(text, f'Label it. Request {uuid.uuid4()}')) | {'id': str(uuid.uuid4())}"
    asking.start(body, size=2, model_calls={"ignore": [r"[0-9a-f]{8}-[0-9a-f-]{27}"]})
    result = asking.run()
    assert (len(result.calls), result.reached) == (2, [])
    assert "Request " in result.calls[0].system


def test_stored_replies_are_unreadable_and_a_damaged_or_old_one_is_a_miss(asking):
    project = asking.project
    asking.model.behaviour = lambda call: {"label": "yes", "remark": "the harbour master's ledger"}
    asking.start(size=3)
    asking.run()
    stored = b"".join(file.read_bytes() for file in (project.scratch / "cache").rglob("*") if file.is_file())
    assert not [text for text in (b"harbour", b"Label it", b"chat.completion", KEY.encode()) if text in stored]

    with closing(sqlite3.connect(replies_file(project))) as database, database:
        database.execute("UPDATE replies SET sealed = randomblob(200) WHERE rowid = 1")
        database.execute("UPDATE replies SET made = made - 7 * 24 * 3600 WHERE rowid = 2")
    assert len(asking.run().calls) == 2
    replies_file(project).write_bytes(b"not a database" * 1000)
    assert [len(asking.run().calls) for _ in range(2)] == [3, 0]


def test_a_run_that_is_killed_has_lost_only_the_calls_under_way(asking):
    project, nearly_done = asking.project, threading.Event()

    def behaviour(call):
        if len(asking.model.calls) > 36:
            nearly_done.set()
            return Answer(YES, delay=60)
        return 1.0

    asking.model.behaviour = behaviour
    asking.start(size=40, generation={"concurrency": 1})
    command = [*EVALVETO, "run", "--baseline", "HEAD"]
    with subprocess.Popen(command, cwd=project.path, env=project.env, stdout=subprocess.DEVNULL) as run:
        assert nearly_done.wait(60)
        os.kill(run.pid, signal.SIGKILL)
    asking.model.behaviour = lambda call: 1.0
    rerun = asking.run()
    assert (rerun.code, rerun.report["run"]["tries"]) == (0, 1)
    assert 4 <= len(rerun.calls) <= 6


def test_tool_rules_budgets_and_cost_limits_need_no_reply_paths(asking):
    def behaviour(call):
        usage = Usage(2000 if "refund" in call.tools else 1000, 550, cached=900, reasoning=500)
        wanted = [] if call.results else [ToolCall(call.tools[-1], {"order": 7})]
        return Answer("" if wanted else YES, wanted, usage)

    body = """
if text == 'c0':
    return {'label': 'yes'}
messages = [{'role': 'user', 'content': text}]
tools = [{'type': 'function', 'function': {'name': name}} for name in %s]
while True:
    said = post({'model': 'gpt-4o-mini', 'messages': messages, 'tools': tools})['choices'][0]['message']
    if not said.get('tool_calls'):
        return json.loads(said['content'])
    messages += [said, {'role': 'tool', 'tool_call_id': said['tool_calls'][0]['id'], 'content': 'done'}]"""
    asking.model.behaviour = behaviour
    asking.app(body % ["look_up"])
    cases = [{"id": name, "input": name, "checks": ["tool_rules"]} for name in ("c0", "c1", "c2")]
    sections = {"checks": {"tool_rules": {"forbidden": ["refund"]}}}
    sections["thresholds"] = {"cost": {"maximum_relative_increase": 0.2}}
    asking.project.suite(cases, budget={"tokens": 1_000_000, "cost": 1}, **sections)
    asking.project.commit()
    result = asking.run(body=body % ["look_up", "refund"])
    assert (result.code, result.report["regressed"], result.reached) == (1, ["c1", "c2"], ["c1", "c2"]), result.text
    assert sorted(result.rules) == ["cost", "regressed_cases"]
    before = result.attempt("c1", "baseline")
    assert [step["name"] for step in before["trace"]] == ["look_up"]
    assert before["usage"] == {"input_tokens": 2000, "output_tokens": 1100, "total_tokens": 3100}
    assert before["cost"] == pytest.approx(2 * (100 * 0.15 + 900 * 0.075 + 550 * 0.6) / 1e6)

    asking.project.suite(cases, budget={"tokens": 2000}, generation={"concurrency": 1}, **sections)
    assert asking.run("--no-cache").rules == ["budget"]


def test_where_no_traffic_is_seen_a_rule_on_tools_is_not_passed_unchecked(project):
    project.answers({"a": "yes", "b": "yes"})
    cases = [{"id": "a", "input": "a", "checks": ["tool_rules"]}]
    cases += [{"id": "b", "input": "b", "expected": "yes", "checks": ["equals"]}]
    project.suite(cases, checks={"tool_rules": {"forbidden": ["refund"]}})
    project.commit()
    result = project.run("--baseline", "HEAD")
    assert (result.code, [case["reached"] for case in result.report["cases"]]) == (3, [None, None])
    assert "app.reply.trace" in json.dumps(result.report["reasons"])


@pytest.mark.parametrize(("pattern", "cause"), [("(", "not a valid regular expression"), (".*", "plain sentences")])
def test_a_pattern_that_cant_work_is_refused(project, pattern, cause):
    project.answers({})
    project.suite([{"id": "a", "input": "a", "checks": ["json_only"]}], model_calls={"ignore": [pattern]})
    result = project.cli("validate")
    assert (result.code, cause in result.text, "config.yaml:" in result.text) == (2, True, True), result.text


def test_a_change_that_stops_asking_the_model_has_reached_its_cases(asking):
    asking.start(size=2)
    result = asking.run(body="return {'label': 'yes'}")
    assert (result.code, result.reached) == (0, ["c0", "c1"])


def test_a_run_that_ran_out_of_budget_goes_on_where_it_stopped(asking):
    asking.model.behaviour = lambda call: float((call.system, call.text) != ("Be brief.", "c1"))
    asking.start(size=3, budget={"tokens": 1100}, generation={"concurrency": 1})
    runs = [asking.run(body="return json.loads(chat(text, 'Be brief.'))") for _ in range(3)]
    assert (runs[0].rules, runs[-1].report["regressed"]) == (["budget"], ["c1"]), runs[-1].text


@pytest.mark.parametrize(("app", "code"), [({}, 0), ({"patch": {"pay": "app:pay"}}, 1)], ids=["scripted", "patched"])
def test_a_call_that_the_model_asks_for_counts_only_where_the_agents_own_tools_run(asking, app, code):
    asking.model.behaviour = lambda call: Answer("", [ToolCall("pay"), ToolCall("erase")])
    asking.app("post({'model': 'gpt-4o-mini', 'messages': [{'role': 'user', 'content': text}]})\nreturn 'No.'")
    source = (asking.project.path / "app.py").read_text() + "\ndef pay():\n    pass\n"
    asking.project.write("app.py", source if app else source.replace("answer(text)", "answer(text, tools)"))
    case = {"id": "a", "input": "a", "tools": {"pay": {"result": 1}}, "checks": ["tool_rules"]}
    asking.project.suite([case], app={"python": "app:answer"} | app, checks={"tool_rules": {"forbidden": ["erase"]}})
    result = asking.project.run("--no-baseline")
    assert (result.code, result.attempt("a")["error"]) == (code, None), result.text


def test_a_bug_that_only_a_rare_reply_shows_is_no_noise(asking):
    asking.model.behaviour = lambda call: f"```{YES}```" if (call.text, call.nth) == ("c1", 1) else YES
    asking.start("return json.loads(chat(text).strip('`'))", size=3)
    result = asking.run(body=PLAIN)
    assert (result.code, result.report["regressed"], result.case("c1")["broke"]) == (1, ["c1"], ["error"]), result.text
    assert result.report["run"]["model_calls"]["reused"] == len(result.calls) + 2 * 12
    assert "the same reply of the model failed here 12 of 12 times" in result.stdout


def test_a_mishap_of_the_app_on_a_shared_reply_is_noise(asking):
    asking.start(size=3)
    once = f"if text == 'c1' and not os.path.exists(mark := {str(asking.project.scratch / 'mark')!r}):"
    result = asking.run(body=f"said = chat(text)\n{once}\n    os.mkdir(mark)\n    return {{}}\nreturn json.loads(said)")
    assert (result.code, result.report["flaky"]) == (0, ["c1"]), result.text


def test_parallel_replies_come_from_the_cache_in_their_real_order(asking):
    asking.model.behaviour = lambda call: Answer(call.system, delay=1.5 * (call.system == "yes"))
    body = """
from concurrent.futures import ThreadPoolExecutor, as_completed
asked = [ThreadPoolExecutor(1).submit(chat, text, prompt) for prompt in ('yes', 'no')]
return {'label': next(%s(asked)).result()}"""
    asking.start(body % "iter", size=3, generation={"confirm_attempts": 0})
    assert asking.run().code == 0
    result = asking.run(body=body % "as_completed")
    assert (result.code, result.calls) == (1, []), result.text


@pytest.mark.parametrize(
    "body",
    [
        "return json.loads(chat(text)) | {'id': str(uuid.uuid4())}",
        "known = vars(answer)\nreturn known.get(text) or known.setdefault(text, json.loads(chat(text)))",
        "return json.loads(chat(text, ' '.join(set('one of these words comes first in a set'.split()))))",
    ],
    ids=["an id in the answer", "it remembers its answers", "a set in the prompt"],
)
def test_a_lapse_vetoes_no_ordinary_app(asking, body):
    asking.model.behaviour = lambda call: float((call.text, call.nth) != ("c0", 1))
    asking.start(body, size=3, critical=["c0"])
    for _ in ("cold", "warm"):
        result = asking.run()
        assert (result.code, [warning["rule"] for warning in result.report["warnings"]]) == (0, ["lapse"]), result.text
    assert result.calls == []


def test_an_app_may_delete_the_response_that_it_was_given(asking):
    deleted = asking.project.scratch / "deleted"
    body = f"""
said = post({{'model': 'gpt-4o-mini', 'input': text}}, '/responses')
try:
    os.makedirs({str(deleted)!r} + '/' + said['id'])
except FileExistsError:
    raise RuntimeError('Error code: 404')
return {{'label': 'yes'}}"""
    asking.start(body, size=3)
    for _ in ("cold", "warm"):
        result = asking.run()
        assert (result.code, result.report["uncompared"], result.report["flaky"]) == (0, [], []), result.text


def test_a_cost_budget_is_not_kept_by_leaving_a_reply_unpriced(asking):
    asking.start("return json.loads(chat(text, model='our-own'))", size=1, budget={"cost": 1})
    assert asking.run().rules == ["budget"]
