"""What the grader adds to the checks' own findings, in real runs."""

import pytest

CHECKS = {
    "forbidden_text": {"fragments": ["guarantee"]},
    "no_links": {"type": "regex", "pattern": "http", "negate": True},
    "no_tags": {"type": "regex", "pattern": "^[^<]*$"},
    "brief": {"type": "length", "maximum": 50},
    "latency": {"maximum_ms": 60_000},
    "silent": {"type": "equals", "value": ""},
    "no_items": {"type": "equals", "value": []},
    "valid_schema": {"schema": "schema.json"},
    "hushed": {"type": "equals", "value": "", "advisory": True},
    "no_refund": {"type": "tool_rules", "forbidden": ["refund"]},
}
FORBIDDING = ["forbidden_text", "no_links", "no_tags", "brief", "latency", "no_sensitive_data", "numbers_in_source"]
LOOKUP = [{"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "lookup", "arguments": "{}"}}]}]
EMPTY = {"empty": "", "blank": " \n\u200b", "null": "null", "reasoning": "<think>Hm.</think>"}
EMPTY |= {"object": {}, "list": "[]", "blank fields": {"answer": " ", "sources": [], "note": None}}
EMPTY |= {"message": {"role": "assistant", "content": None, "reasoning_content": "Hm."}}
EMPTY |= {"blocks": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": ""}]}


def test_an_empty_answer_passes_only_where_a_check_asks_for_it(project):
    rows = {f"{kind} {check}": (text, [check], [], "failed") for kind, text in EMPTY.items() for check in FORBIDDING}
    rows |= {
        "none": (None, ["forbidden_text"], [], "failed"),
        "said": ("Hello", FORBIDDING, [], "passed"),
        "zero": ({"count": 0}, ["forbidden_text"], [], "passed"),
        "nullable": ({"a": None}, ["valid_schema"], [], "passed"),
        "fits the schema": ({"a": ""}, ["valid_schema"], [], "failed"),
        "no items": ("[]", ["forbidden_text", "no_items"], [], "passed"),
        "asked for": ("", ["forbidden_text", "silent"], [], "passed"),
        "only advised": ("", ["forbidden_text", "hushed"], [], "failed"),
        "idle agent": ("", ["no_refund"], [], "failed"),
        "acting agent": ("", ["no_refund"], LOOKUP, "passed"),
    }
    blank, null = ({"reply": reply, "question": "To Alaska?"} for reply in ("", None))
    for check in ("valid_schema", "is_json", "contains_json", {"contains": "Alaska"}, {"regex": "Alaska"}):
        rows[f"blank reply {len(rows)}"] = (blank, [check], [], "failed")
        rows[f"null reply {len(rows)}"] = (null, [check], [], "passed" if check == "valid_schema" else "failed")
    rows |= {
        "allowed": (blank, [{"valid_schema": {"schema": "schema.json", "allow_empty": True}}], [], "passed"),
        "named field": (blank, [{"contains": "Alaska", "field": "question"}], [], "passed"),
        "equal": (blank, [{"equals": {"value": blank}}], [], "passed"),
        "envelope": ({"data": blank, "id": 7}, ["forbidden_text"], [], "failed"),
        "beside a status": ({"answer": "", "response": {"status": 200}}, ["forbidden_text"], [], "failed"),
        "form": ({"a": {"answer": ""}, "b": {"answer": "Yes"}}, ["forbidden_text"], [], "passed"),
        "quiet tool": ({"summary": "Done.", "tool": {"output": "", "code": 0}}, ["forbidden_text"], [], "passed"),
    }
    app = {"python": "app:answer", "reply": {"output": "answer", "trace": "trace"}}
    project.suite([{"id": name, "input": name, "checks": row[1]} for name, row in rows.items()], checks=CHECKS, app=app)
    project.write("evals/schema.json", '{"type": "object", "properties": {"a": {"type": ["string", "null"]}}}')
    project.answers({name: {"answer": row[0], "trace": row[2]} for name, row in rows.items()})
    result = project.run("--no-baseline")
    assert {name: result.attempt(name)["status"] for name in rows} == {name: row[3] for name, row in rows.items()}


def test_the_suite_that_init_writes_notices_json_that_goes_blank(project):
    project.write("app.py", "def answer(text):\n    return {'names': text.split()[:1] * ('?' in text)}\n")
    assert project.cli("init", "--app", "app:answer").code == 0
    with (project.path / "evals/cases/starter.jsonl").open("a") as cases:
        cases.write('{"id": "none", "input": "a", "expected": {"names": []}, "checks": ["expected_fields"]}\n')
    project.commit()
    project.write("app.py", "def answer(text):\n    return {'names': []}\n")
    cases = {case["id"]: case for case in project.run("--baseline", "HEAD").report["cases"]}
    assert {case["baseline"]["status"] for case in cases.values()} == {"passed"}
    assert cases.pop("none")["candidate"]["status"] == "passed"
    assert {case["candidate"]["status"] for case in cases.values()} == {"passed", "failed"}


def test_the_suite_that_init_writes_notices_a_text_that_goes_blank(project):
    app = """
        def answer(text):
            reply = None if text == "help" else "" if "Hola" in text else {!r}
            return {{"reply": reply, "data": {{"gist": {!r}}}, "note": {!r} * ("?" in text)}}
    """
    project.write("app.py", app.format("In a month.", "It is slow.", "A note."))
    drafted = project.cli("init", "--app", "app:answer")
    assert (drafted.code, "personal data" in drafted.text) == (0, False), drafted.text
    project.commit()
    for texts, lost in ((("Soon.", "Quick.", ""), 0), (("Soon.", " ", "A note."), 5), (("", "Quick.", "A note."), 3)):
        project.write("app.py", app.format(*texts))
        result = project.run("--baseline", "HEAD")
        assert (result.code, len(result.report["regressed"])) == (min(lost, 1), lost), result.text


@pytest.mark.parametrize(("nothing", "has_table"), [("", True), (None, True), (None, False)])
def test_init_lets_only_the_inputs_that_got_no_reply_go_without(project, nothing, has_table):
    inputs = [f"{'lawyer' if at % 7 == 0 else 'order'} {at}" for at in range(70 if has_table else 3)]
    rows = "".join(f"{text},{'human' if 'lawyer' in text else 'bot'}\n" for text in inputs)
    project.write("examples.csv", "Question,route\n" + rows)
    app = """
        def answer(text):
            return {{"route": "human", "reply": {!r}}} if "lawyer" in text else {{"route": "bot", "reply": {!r}}}
    """
    project.write("app.py", app.format(nothing, "We are on it."))
    given = ["--csv", "examples.csv"] if has_table else [word for text in inputs for word in ("--input", text)]
    assert project.cli("init", "--app", "app:answer", *given).code == 0
    project.commit()
    project.write("app.py", app.format(nothing, nothing))
    result = project.run("--baseline", "HEAD")
    assert result.report["baseline"]["metrics"]["passed"] == len(inputs), result.text
    assert (result.code, len(result.report["regressed"])) == (1, sum("order" in text for text in inputs))


def test_init_tells_of_an_input_that_got_no_text(project):
    project.write("app.py", "def answer(text):\n    return '' if text == 'help' else 'Gladly, here it is.'\n")
    assert "`terse` got an empty answer" in project.cli("init", "--app", "app:answer").text


def test_a_pattern_that_runs_out_of_time_is_never_a_pass(project):
    checks = {"regex": {"pattern": "^(a|a)*$", "negate": True}}
    project.suite([{"id": "a", "input": "a", "checks": ["regex"]}], checks=checks)
    project.answers({"a": "a" * 60 + "!"})
    result = project.run("--no-baseline")
    assert result.code == 3, result.text
    assert "`pattern` took too long" in result.attempt("a")["checks"][0]["detail"]


def test_the_suite_that_init_writes_notices_answers_that_only_look_right(project):
    project.write("examples.csv", "Question,Expected answer\nseats,7\ncity,Oslo\nvalid,valid\nname,O'Brien\n")
    right = {"seats": "There are 7.", "city": "It is Oslo.", "valid": "It is valid.", "name": "Ask O'Brien."}
    app = "def answer(text):\n    return {!a}[text]\n"
    project.write("app.py", app.format(right))
    assert project.cli("init", "--app", "app:answer", "--csv", "examples.csv").code == 0
    project.commit()
    now = {"seats": "There are 17.", "city": "<think>Oslo?</think>Bergen", "valid": "Invalid.", "name": "Ask O’Brien."}
    project.write("app.py", app.format(now))
    result = project.run("--baseline", "HEAD")
    assert (result.code, len(result.report["regressed"])) == (1, 3), result.text
    assert sum(case["candidate"]["status"] == "passed" for case in result.report["cases"]) == 1


def test_an_answer_is_empty_where_every_field_that_is_read_says_nothing(project):
    bans = [
        {"length": {"maximum": 100, "field": "summary"}},
        {"regex": {"pattern": "http", "negate": True, "field": "summary"}},
        {"no_sensitive_data": {"field": "summary"}},
    ]
    nothing = "the answer has nothing in `summary`"
    table = {
        "blank": ("", bans, nothing),
        "reasoning": ("<think>x</think>", bans, "the answer has nothing but reasoning in `summary`"),
        "timed": ("", [*bans, {"latency": {"maximum_ms": 60_000}}], nothing),
        "advised": ("", [*bans, {"contains": {"value": "m", "field": "model", "advisory": True}}], nothing),
        "filled": ("Your refund is sent.", bans, ""),
        "optional": ("", [*bans, {"length": {"maximum": 9, "field": "model"}}], ""),
        "whole": ("", [*bans, {"length": {"maximum": 99}}], ""),
        "wanted": ("", [*bans, {"length": {"maximum": 0, "field": "summary"}}], ""),
    }
    project.suite([{"id": name, "input": name, "checks": checks} for name, (_, checks, _) in table.items()])
    project.answers({name: {"summary": text, "model": "m"} for name, (text, _, _) in table.items()})
    result = project.run()
    assert result.code == 1, result.text
    for name, (_, _, detail) in table.items():
        attempt = result.attempt(name)
        assert (attempt["status"], attempt["checks"][0]["detail"]) == ("failed" if detail else "passed", detail), name
