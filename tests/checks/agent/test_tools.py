"""tool_calls and tool_rules, in one real run. The app returns its input as its trace."""

from tests.support.agents import call

A, B, C = call("a", x=1), call("b"), call("c")
WANT_A, WANT_B = {"name": "a", "arguments": {"x": 1}}, {"name": "b"}
ANY, ORDER, SUBSET = {"match": "any_order"}, {"match": "in_order"}, {"match": "subset"}
SECRET = {"name": "a", "arguments": {"password": "correct-horse-7"}}
RULES = {"type": "tool_rules"}

# The settings, the trace, the expected calls, and the failure's detail.
EXAMPLES = [
    ({}, [A, B], [WANT_A, WANT_B], None),
    ({}, [], [], None),
    ({}, [A], [], 'step 1 calls `"a"`, which is not expected'),
    ({}, [B], [WANT_A, WANT_B], '`"a"` was never called'),
    ({}, [B], [WANT_B, WANT_B], '`"b"` was called less often than expected'),
    ({}, [B, A], [WANT_A, WANT_B], 'the calls are in another order: step 1 calls `"b"`, expected `"a"`'),
    ({}, [call("a", x=True)], [WANT_A], 'step 1 calls `"a"` with `"x"` = `true`, expected `1`'),
    ({}, [call("a", x=1, y=2)], [WANT_A], 'step 1 calls `"a"` with `"y"` = `2`, expected none'),
    ({}, [A | {"arguments": None}], [WANT_A], 'step 1 calls `"a"` with no recorded arguments, expected `{"x": 1}`'),
    ({}, [call("a", password="")], [SECRET], 'step 1 calls `"a"` with another `"password"` than expected'),
    ({"arguments": "partial"}, [call("a", x=1, y=2)], [WANT_A], None),
    ({"arguments": "partial"}, [call("a", y=2)], [WANT_A], 'step 1 calls `"a"` with no `"x"`, expected `1`'),
    ({"arguments": "ignore"}, [call("a", x=2)], [WANT_A], None),
    ({"ignore_arguments": ["y"]}, [call("a", x=1, y=2)], [WANT_A], None),
    ({"only": ["a*"]}, [C, A], [WANT_A, WANT_B], None),
    (ORDER, [C, A, C, B], [WANT_A, WANT_B], None),
    (ORDER, [B, A], [WANT_A, WANT_B], '`"b"` was not called after step 2'),
    (ORDER, [A], [], 'step 1 calls `"a"`, which is not expected'),
    (ANY, [B, C, A], [WANT_A, WANT_B], None),
    (ANY, [A, call("a", x=2)], [{"name": "a"}, WANT_A], None),
    (ANY, [A], [], 'step 1 calls `"a"`, which is not expected'),
    (SUBSET, [B], [WANT_A, WANT_B], None),
    (SUBSET, [B, C], [WANT_A, WANT_B], 'step 2 calls `"c"`, which is not expected'),
    (RULES | {"required": ["a"], "forbidden": ["c*"], "counts": {"b": 1}, "before": [["a", "b"]]}, [A, B], [], None),
    (
        RULES | {"required": ["a"], "forbidden": ["c*"]},
        [C],
        [],
        '`"a"` was never called; step 1 calls `"c"`, which is forbidden',
    ),
    (RULES | {"counts": {"*": {"maximum": 1}}}, [A, B], [], '`"*"` was called 2 times, expected at most 1'),
    (RULES | {"before": [["a", "b"]]}, [B, A, B], [], 'step 1 calls `"b"` with no `"a"` before it'),
    (RULES | {"before": [["a", "b"]]}, [C], [], None),
]
APP = {"python": "app:answer", "reply": {"output": "answer", "trace": "trace"}}


def test_each_example(project):
    project.write("app.py", "def answer(trace):\n    return {'answer': 'ok', 'trace': trace}\n")
    checks = {f"c{n}": {"type": "tool_calls"} | example[0] for n, example in enumerate(EXAMPLES)}
    cases = [
        {"id": name, "input": trace, "expected_tool_calls": wanted, "checks": [name]}
        for name, (_, trace, wanted, _) in zip(checks, EXAMPLES, strict=True)
    ]
    project.suite(
        [*cases, {"id": "none", "input": "?", "expected_tool_calls": [], "checks": ["c0"]}], app=APP, checks=checks
    )
    result = project.run()
    assert result.report["candidate"]["metrics"]["errors"] == 0, result.text
    assert [result.failures(name).get(name) for name in checks] == [example[3] for example in EXAMPLES]
    assert "no readable trace" in result.failures("none")["c0"]


def test_the_parting_is_redacted_and_outlives_a_merge_without_arguments(project):
    mail = "{{'name': 'mail', 'arguments': {{'to': {!r}, 'body': 'Dear'}}}}"
    app = "def answer(_):\n    return {{'answer': 'ok', 'trace': [" + mail + "]}}\n"
    project.write("app.py", app.format("desk"))
    wanted = [{"name": "mail", "arguments": {"to": "desk", "body": "Dear"}}]
    project.suite([{"id": "m", "input": "?", "expected_tool_calls": wanted, "checks": ["tool_calls"]}], app=APP)
    project.commit()
    project.write("app.py", app.format("ann@example.org"))
    project.run("--baseline", "HEAD", "--shard", "1/1", output="shard.json")
    merged = project.run(project.scratch / "shard.json", command="merge")
    parting = 'at call 1: `"mail"` gets `"to"` = `"desk"` on the baseline, `"to"` = `"[EMAIL_1]"` on the candidate'
    assert merged.case("m")["divergence"] == parting
    assert merged.attempt("m")["trace"] == [{"kind": "tool_call", "name": "mail"}]
