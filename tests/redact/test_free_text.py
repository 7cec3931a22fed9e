"""With whole answers off, names and addresses leave by no door, and what is left is enough to act on."""

import json
import random
import zlib

import pytest

from evalveto.core.wording import foreign, quote
from evalveto.redact.free_text import Sieve
from evalveto.redact.redactor import Redactor, short_text
from tests.support.tickets import cases

PRIVATE = "Zorblat Quux of 1742 Wobble Street"
WORDS = ["Zorblat", "Quux", "1742 ", "Wobble"]
APP = """
import os, sys
def answer(text, tools=None):
    on_file = tools["find"]()["customer"] if tools else os.environ["ON_FILE"]
    if text == "exception":
        return float(on_file)
    if text == "crash":
        sys.exit(on_file) if BAD is None else (print(on_file, flush=True), os._exit(3))
    if text == "calls":
        tools["send"](to=on_file if BAD else "desk", orderId="A-17")
    if text == "tool name":
        tools[f"search for {on_file}"]()
    if text == "repeated key":
        return '{"%s": 1, "%s": 2}' % (on_file, on_file)
    return {"label": "not_sure" if text == "label" else on_file, on_file: 1, "total": 3}
"""
OWN = """
def own(context):
    if context.id == "assertion":
        assert False, context.output
    return False, f"the total is {context.data['total']} for {context.data['label']}, expected 4"

def judge(request):
    return {"score": 0, "reason": f"It names {request['output']}"}
"""
SCHEMA = {"type": "object", "additionalProperties": {"type": "string"}}
TOOLS = {"find": {"result": {"customer": PRIVATE}}, "send": {"result": "sent"}}
SENT = [{"name": "find"}, {"name": "send", "arguments": {"to": "desk", "orderId": "A-17"}}]
DOORS = {
    "exception": {},
    "crash": {},
    "field": {},
    "label": {},
    "key": {"checks": ["valid_schema"]},
    "repeated key": {"checks": ["json_only"]},
    "own": {"checks": ["own"]},
    "assertion": {"checks": ["own"]},
    "judge": {"checks": ["relevance"]},
    "calls": {"checks": ["tool_calls"], "tools": TOOLS, "expected_tool_calls": SENT},
    "tool name": {"tools": TOOLS},
}


def everything(project, *args):
    views = [part for kind in ("markdown", "html", "junit") for part in (f"--{kind}", project.scratch / f"out.{kind}")]
    result = project.run(*args, *views, env={"ON_FILE": PRIVATE})
    cached = [zlib.decompress(file.read_bytes()).decode() for file in project.scratch.glob("cache/results/*")]
    written = [file.read_text() for file in project.scratch.glob("out.*")]
    return result, "\n".join([result.text, json.dumps(result.report), *cached, *written])


def test_free_text_leaves_by_no_door(project):
    project.suite(
        [cases(1, id=name, input=name, **fields)[0] for name, fields in DOORS.items()],
        checks={"own": {"python": "own.py:own"}, "valid_schema": {"schema": "schema.json"}},
        judge={"python": "own.py:judge", "rubric": "relevance"},
    )
    project.write("evals/own.py", OWN)
    project.write("evals/schema.json", json.dumps(SCHEMA))
    project.write("app.py", f"{APP}BAD = False\n")
    project.commit()
    project.write("app.py", f"{APP}BAD = True\n")
    result, published = everything(project, "--baseline", "HEAD")
    assert [word for word in WORDS if word in published] == []
    told = {name: result.attempt(name)["error"] or " ".join(result.failures(name).values()) for name in DOORS}
    assert told["exception"] == "ValueError: could not convert string to float [text withheld] (app.py:6)"
    assert told["crash"] == "the process exited with code 3: [text withheld]"
    assert told["field"] == '`label` is `[text withheld]`, expected `"yes"`'
    assert told["label"] == '`label` is `"not_sure"`, expected `"yes"`'
    assert told["own"] == "the total is 3 for [text withheld] expected 4"
    assert told["assertion"] == "assertion failed: {'label': [text withheld] 'total': 3} (evals/own.py:4)"
    assert told["judge"] == 'score 0, below the minimum of 1: It names {"label": [text withheld] "total": 3}'
    assert result.case("calls")["divergence"] == (
        'at call 2: `"send"` gets `"to"` = `"desk"` on the baseline, `"to"` = `[text withheld]` on the candidate'
    )
    assert "`report.include_raw_outputs: true` shows it" in result.text


@pytest.mark.parametrize("is_raw", [False, True])
def test_fields_of_json_after_reasoning_or_in_an_error_stay_hidden(project, is_raw):
    answer = {"password": "hunter2Xyz91", "dob": "1984-03-17", "user": {"login": "zelda_f84"}}
    expected = {"password": "(unset)", "dob": "(unset)", "user.login": "(unset)"}
    project.suite(
        [{"id": name, "input": name, "expected": expected, "checks": ["expected_fields"]} for name in ("say", "fail")],
        redaction={"fields": ["dob", "user.login"]},
        report={"include_raw_outputs": is_raw},
    )
    app = f"TEXT = {json.dumps(answer)!r}\ndef answer(text):\n    assert text == 'say', TEXT\n"
    project.write("app.py", f"{app}    return '<think>hm</think>' + TEXT\n")
    project.commit()
    result, published = everything(project, "--baseline", "HEAD")
    assert "[DOB_" in result.failures("say")["expected_fields"]
    assert [value for value in ("hunter2Xyz91", "1984-03-17", "zelda_f84") if value in published] == []


@pytest.mark.parametrize(
    ("app", "told"),
    [
        pytest.param(
            "float(os.environ['ON_FILE'])", "can't run: the app won't start: app:answer: ValueError", id="start"
        ),
        pytest.param(
            "class Down(Exception):\n    status_code = 401\ndef answer(text):\n    raise Down(os.environ['ON_FILE'])",
            "Down: [text withheld] (app.py:5)",
            id="outage",
        ),
    ],
)
def test_a_reason_built_from_an_error_is_no_door(project, app, told):
    project.suite(cases(12))
    project.write("app.py", f"import os\n{app}\n")
    project.commit()
    result, published = everything(project, "--baseline", "HEAD")
    assert (result.code, [word for word in WORDS if word in published]) == (3, [])
    assert told in result.report["reasons"][0]["detail"]


def sifted(message, *stated):
    return short_text(Sieve(redactor := Redactor(), stated.__contains__).message(message), redactor)


@pytest.mark.parametrize(
    "value",
    [3, 2.5, None, True, "", "billing", "HIGH", "orderId", "A-1043", "оплата", "$1,200.50", "2024-03-01", ["a", 1]],
)
def test_numbers_and_labels_stay(value):
    assert sifted(quote(value)) == f"`{json.dumps(value, ensure_ascii=False)}`"


@pytest.mark.parametrize(
    "value",
    ["Maria", "maria gonzalez", "maria.gonzalez", "MARIA GONZALEZ", "Мария", "张伟", "a张伟", "12 Elm", "x" * 33],
)
def test_anything_else_goes_unless_the_suite_states_it(value):
    assert sifted(quote(value)) == "`[text withheld]`"
    assert sifted(quote({"to": [value]})) == '`{"to": ["[text withheld]"]}`'
    assert sifted(quote(value), value.casefold()) == f'`"{value}"`'


@pytest.mark.parametrize(
    ("said", "told"),
    [
        ("'category'", None),
        ("No module named 'httpx'", None),
        ("'NoneType' object has no attribute 'content'", None),
        ("invalid syntax (app.py, line 3)", None),
        ("[Errno 111] Connection refused", None),
        ("Expecting value: line 1 column 1 (char 0)", None),
        ("Dear Ann, write to ann@example.com", "[EMAIL_1] [text withheld]"),
        ("Set the OPENAI_API_KEY variable, Ann", "OPENAI_API_KEY [text withheld]"),
        ("Error code: 429 - {'code': 'insufficient_quota'}", "Error code: 429 … insufficient_quota [text withheld]"),
        ("TypeError: bad Ann\n    at run (/srv/app.js:12:5)", "TypeError … app.js:12 [text withheld]"),
    ],
)
def test_what_tells_the_cause_stays(said, told):
    assert sifted(foreign(said)) == (told or said)


def test_no_punctuation_lets_a_name_through():
    rng = random.Random(15)
    noise = [*"\"'`\\[]{}:,. \n\x02\x03", "the", "Error", "[EMAIL_1]", "a@b.co", "password=", "7"]
    for _ in range(500):
        text = " ".join(
            [*rng.choices(noise, k=4), "Zorblat", *rng.choices(noise, k=2), "Quux", *rng.choices(noise, k=2)]
        )
        message = f"{quote(text)} {quote([{text: text}])} {foreign(text)}"
        told = Sieve(Redactor()).message(message, own_words={"the"})
        assert "Zorblat" not in told, text
        assert "Quux" not in told, text


def test_a_long_number_and_a_counters_name_are_free_text_too(project):
    counters = {"lookups": 1, "tool calls": 2, "for Ann Example at Elm Terrace": 3}
    project.answers({"q": {"out": {"phone": 4155550134, "total": 1250.5, "ref": 1}, "counters": counters}})
    project.suite(
        [{"id": "q", "input": "q", "expected": {"phone": "x", "total": 1, "ref": 123456789012}}],
        suite={"default_checks": ["expected_fields"]},
        app={"python": "app:answer", "reply": {"output": "out", "counters": "counters"}},
        thresholds={"counters.tool calls": {"maximum": 2}},
    )
    result = project.run()
    assert result.attempt("q")["counters"] == {"lookups": 1, "tool calls": 2, "[text withheld]": 3}
    detail = result.failures("q")["expected_fields"]
    assert [number in detail for number in ("4155550134", "1250.5", "123456789012")] == [False, True, True]


def test_what_a_case_expects_is_published_only_if_its_file_can_be_committed(project):
    def rows(place):
        text = f"Ottoline of {place} Lane"
        checks = [{"contains": text}, {"equals": text}, {"regex": text}, {"contains": [text, "refund_request"]}]
        yield {"checks": checks}
        yield {"checks": ["expected_fields"], "expected": {"who": text, text: 1, "kind": "Late Parcel"}}
        yield {"checks": ["expected_facts"], "retrieval": {"facts": [text]}}
        call = {"name": "send", "arguments": {"to": text}}
        yield {"checks": ["tool_calls"], "tools": {"send": {"result": 1}}, "expected_tool_calls": [call]}

    files = {"Ignored": "hidden.jsonl", "Outside": "../../outside.jsonl", "Linked": "link.jsonl", "New": "new.jsonl"}
    (project.path / "evals").mkdir(exist_ok=True)
    project.write("app.py", "def answer(text, tools=None):\n    tools and tools['send'](to='x')\n    return {'who': 1}")
    project.write(".gitignore", "hidden*")
    project.commit()
    (project.path / "evals/link.jsonl").symlink_to(project.scratch / "linked.jsonl")
    project.suite([], suite={"case_files": list(files.values()), "label_fields": ["kind"]})
    for place, file in files.items():
        lines = [json.dumps({"id": f"{place}{at}", "input": "q"} | row) for at, row in enumerate(rows(place))]
        (project.path / "evals" / file).write_text("\n".join(lines))
    views = [f"--{kind}={project.scratch}/out.{kind}" for kind in ("output", "markdown", "html", "junit")]
    log = project.cli("run", "--verbose", *views, env={"CI": "1"})
    assert log.code in (0, 1), log.text
    published = log.text + "".join(file.read_text() for file in project.scratch.glob("out.*"))
    assert [place for place in files if f"of {place} Lane" in published] == ["New"]
    own = json.dumps(json.loads((project.scratch / "out.output").read_text())["cases"][:4])
    assert "refund_request" in own
    assert "Late Parcel" in own
    project.cli("run")
    assert "Ottoline of Ignored Lane" in project.cli("show", "--case", "Ignored0").text
