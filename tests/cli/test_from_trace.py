import json

import pytest

from tests.support.agents import call

KEY = "sk-" + "proj-" + "Zq8v3Lw1Xr7Tn4Bk9Hd2Fs6Gm0Jc5Ya1Ue8Pi3Ro"


def test_without_a_suite_the_draft_is_redacted_loads_and_catches_the_retry(project):
    log = [
        {"role": "user", "content": f"Pay ann@example.org ##[error] with {KEY}"},
        call("get_user", {"mail": "ann@example.org", "password": "correct-horse-7"}),
        call("pay", error="504 Gateway Timeout"),
        call("pay", {"id": 2}),
    ]
    trace = project.write("trace.jsonl", "".join(json.dumps(item) + "\n" for item in log))
    drafted = project.cli("from-trace", trace)
    assert drafted.code == 0, drafted.text
    assert not any(secret in drafted.text for secret in (KEY, "ann@", "correct-horse", "##["))
    case = json.loads(drafted.stdout)
    assert f"Pay {case['tools']['get_user']['result']['mail']} ##[error]" in case["input"]
    assert case["tools"]["pay"] == {
        "calls": ["timeout_after_possible_side_effect"],
        "result": {"id": 2},
        "writes": True,
    }
    assert "duplicate_created" in case["scenario"]["proposed_blocking_rules"]
    project.suite([case])
    app = "def answer(_, tools):\n tools.get_user()\n try: tools.pay()\n except TimeoutError: return {}\n"
    project.write("app.py", app.format("'pending'"))
    project.commit()
    project.write("app.py", app.format("tools.pay()"))
    result = project.run("--baseline", "HEAD")
    assert (result.code, result.report["regressed"]) == (1, [case["id"]]), result.text


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("{\n[", "trace.json:2: not valid JSON"),
        ('[{"kind": "call"}]', 'unknown kind "call"'),
        ("[]", "--input"),
        ("{}\n{}", "only a .jsonl file has several"),
    ],
)
def test_bad_input(project, content, words):
    result = project.cli("from-trace", project.write("trace.json", content))
    assert (result.code, words in result.stderr, result.stdout) == (2, True, "")


def test_an_output_that_cannot_be_written_is_the_calls_error(project):
    project.write("trace.json", json.dumps([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hi"}]))
    result = project.cli("from-trace", "trace.json", "--output", "trace.json/cases.jsonl")
    assert result.code == 2
    assert "trace.json/cases.jsonl: can't be written" in result.stderr


@pytest.mark.parametrize("shaped", [str, lambda text: {"question": text}], ids=["text", "an object"])
def test_a_plain_chat_drafts_a_plain_case(project, shaped):
    project.answers({})
    project.suite([{"input": shaped("Hello"), "checks": ["json_only"]}])
    chat = [{"role": "user", "content": "Write to ann@example.org"}, {"role": "assistant", "content": "No."}]
    result = project.cli("from-trace", project.write("trace.json", json.dumps(chat)), "--id", "rude")
    case = json.loads(result.stdout)
    assert case == {"id": "rude", "input": shaped("Write to [EMAIL_1]"), "tags": ["incident"]}
    assert "add a check" in result.stderr
    project.suite([case])
    assert "no check that decides" in project.cli("validate").stderr
