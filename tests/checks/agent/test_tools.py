"""tool_calls and tool_rules, in one real run. The app returns its input as its trace."""

from functools import cache
from itertools import combinations, permutations

from hypothesis import given, settings
from hypothesis import strategies as st

from evalveto.traces.matching import pair_up
from tests.support.agents import call
from tests.support.checks import build, grade

A, B, C = call("a", x=1), call("b"), call("c")
WANT_A, WANT_B = {"name": "a", "arguments": {"x": 1}}, {"name": "b"}
ANY, ORDER, SUBSET = {"match": "any_order"}, {"match": "in_order"}, {"match": "subset"}
NO_X = {"name": "a", "arguments": {"x": None}}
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
    ({"arguments": "partial"}, [call("a", y=2)], [NO_X], None),
    ({"arguments": "partial"}, [A], [NO_X], 'step 1 calls `"a"` with `"x"` = `1`, expected `null`'),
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


def lowest(options):
    return lambda kind, among: min((option for option in options[kind] if among >> option & 1), default=None)


def can_all_pair(left, right, fits):
    return any(all(map(fits, left, chosen)) for chosen in permutations(right, len(left)))


@settings(max_examples=300)
@given(st.lists(st.integers(0, 3), max_size=6), st.lists(st.sets(st.integers(0, 4)), min_size=4, max_size=4))
def test_each_item_is_paired_that_can_be_along_with_the_earlier_ones(kinds, options):
    placed = []
    for one in range(len(kinds)):
        placed += [one] * can_all_pair([*placed, one], range(5), lambda at, option: option in options[kinds[at]])
    pairs = pair_up(kinds, lowest(options))
    assert sorted(pairs) == placed
    assert len(set(pairs.values())) == len(pairs)
    assert all(option in options[kinds[one]] for one, option in pairs.items())


def test_a_long_chain_of_items_gives_way():
    options = {at: [at, at + 1] for at in range(3000)} | {3000: [0]}
    assert pair_up(list(options), lowest(options)) == {at: at + 1 for at in range(3000)} | {3000: 0}


VALUES = st.sampled_from([1, 1.0, True, "1", None, [], [1], {}, {"x": 1}, {"x": 1, "y": [1]}])
CALLS = st.fixed_dictionaries(
    {"name": st.sampled_from("aab"), "arguments": st.none() | st.dictionaries(st.sampled_from("xyz"), VALUES)}
)


@cache
def tool_calls(match, arguments, *ignored):
    return build("tool_calls", {"match": match, "arguments": arguments, "ignore_arguments": ignored})


@settings(max_examples=200)
@given(
    st.data(),
    st.lists(CALLS, min_size=1, max_size=4),
    st.sampled_from(["exact", "partial", "values", "ignore"]),
    st.sampled_from([[], ["x"]]),
)
def test_many_calls_agree_as_the_single_ones_do(data, wanted, arguments, ignored):
    def passes(match, made, wanted):
        check = tool_calls(match, arguments, *ignored)
        trace = [{"kind": "tool_call"} | one for one in made]
        return grade(check, "ok", {"trace": trace}, expected_tool_calls=wanted).status == "passed"

    def varied(one):
        given = one["arguments"] or {}
        forms = [given, {"x": 2} | given, {name * 2: value for name, value in given.items()}]
        return [one | {"arguments": form} for form in forms]

    made = data.draw(st.lists(CALLS | st.sampled_from([form for one in wanted for form in varied(one)]), max_size=5))
    ours, theirs = range(len(wanted)), range(len(made))
    fit = {(one, other) for one in ours for other in theirs if passes("exact", [made[other]], [wanted[one]])}
    in_order = any(fit.issuperset(enumerate(chosen)) for chosen in combinations(theirs, len(wanted)))
    assert {match: passes(match, made, wanted) for match in ("exact", "in_order", "any_order", "subset")} == {
        "exact": in_order and len(made) == len(wanted),
        "in_order": in_order,
        "any_order": can_all_pair(ours, theirs, lambda *pair: pair in fit),
        "subset": can_all_pair(theirs, ours, lambda *pair: pair[::-1] in fit),
    }
