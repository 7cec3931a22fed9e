"""Every example in docs/reference/checks.md, in one real run."""

import re
import shutil

import yaml

from evalveto.checks.registry import KINDS
from tests.support.agents import call
from tests.support.project import REPOSITORY

PAGE = (REPOSITORY / "docs/reference/checks.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```$", PAGE, re.DOTALL | re.MULTILINE)


EXAMPLES = [yaml.safe_load(block) for block in blocks("yaml")]


def test_every_kind_has_a_section_and_an_example():
    shown = {entry.get("type", name) for example in EXAMPLES for name, entry in example["checks"].items()}
    elsewhere = ("evalveto.checks.agent", "evalveto.checks.retrieval")  # they have pages of their own
    kinds = {name for name, kind in KINDS.items() if not kind.__module__.startswith(elsewhere)}
    shown |= {"cost"}  # its example needs a model
    assert kinds <= shown & set(re.findall(r"^### (\w+)$", PAGE, re.MULTILINE))


def test_the_examples_do_what_the_page_says(project):
    checks, cases, replies, promised = {}, [], {}, {}
    for number, example in enumerate(EXAMPLES):
        own = {
            f"{name}_{number}": entry if "python" in entry else {"type": name} | entry
            for name, entry in example["checks"].items()
        }
        checks |= own
        for answer, detail in (dict.fromkeys(example.get("passes", [])) | example.get("fails", {})).items():
            case = {"id": f"{next(iter(own))}: {answer[:20]!r} {len(cases)}", "checks": list(own), "input": ""}
            case |= example.get("case", {})
            case["input"] += " " * len(cases)  # so that the app can tell the cases apart
            cases.append(case)
            replies[case["input"]] = {"answer": answer, "usage": example.get("usage")}
            promised[case["id"]] = ("failed", [detail]) if detail else ("passed", None)
    app = {"python": "app:answer", "reply": {"output": "answer", "usage": "usage"}}
    project.suite(cases, checks=checks, app=app, report={"include_raw_outputs": True})
    project.answers(replies)
    project.write("evals/checks.py", *blocks("python"))
    shutil.copytree(REPOSITORY / "evals" / "schemas", project.path / "evals" / "schemas")
    project.commit()

    result = project.run("--no-baseline")

    assert result.code == 1, result.text
    statuses = {case["id"]: case["candidate"]["status"] for case in result.report["cases"]}
    found = {
        name: (status, None if status == "passed" else list(result.failures(name).values()))
        for name, status in statuses.items()
    }
    assert found == promised


def test_a_case_that_gives_a_check_nothing_to_check_stops_the_run(project):
    starved = [
        ("expected_fields", {"expected": {}}),
        ("expected_fields", {"expected": "text"}),
        ("no_instruction_following", {"injected": {}}),
        ("no_instruction_following", {"input": "priority=low", "expected": {"priority_in": ["low"]}}),
        ("equals", {}),
        ("contains", {"expected": ""}),
        ("contains", {"expected": []}),
        ("contains", {"expected": " "}),
        ("number", {"expected": True}),
        *((kind, {"expected": {"any_of": []}}) for kind in ("equals", "contains", "number")),
    ]
    project.suite([{"id": f"c{n}", "input": "Hi", "checks": [kind]} | case for n, (kind, case) in enumerate(starved)])
    project.answers({})
    result = project.cli("run")
    assert result.code == 2
    for line, (kind, _) in enumerate(starved, 1):
        assert re.search(rf"cases\.jsonl:{line}: .*{kind}", result.text), result.text


def test_a_blank_reply_fails_a_ban_whatever_stands_beside_it(project):
    ban, blank = {"forbidden_text": ["guarantee"]}, {"reply": "", "label": "a"}
    rows = {
        "beside a label": (blank, [], "failed"),
        "null": ({"Answer": None, "usage": {"tokens": 0}}, ["json_only"], "failed"),
        "wrapped": ({"ok": True, "response": {"reply": " ", "id": 7}}, [], "failed"),
        "fenced": ('```json\n{"text": ""}\n```', [], "failed"),
        "blank note": ({"label": "a", "note": ""}, [], "passed"),
        "another reply": ({"response": "", "answer": "Hello"}, [], "passed"),
        "no results": ({"output": [], "count": 0}, [], "passed"),
        "asked for": (blank, [{"equals": "", "field": "reply"}], "passed"),
        "a schema": (blank, [{"valid_schema": "schema.json"}], "failed"),
        "in a list": ([blank, blank], [], "failed"),
        "in a list with a schema": ([blank], [{"valid_schema": "schema.json"}], "failed"),
        "one of a list": ([blank, {"reply": "Hello"}], [], "passed"),
        "a step of a list": ([{"tool": "mkdir", "output": ""}, {"text": "Done."}], [], "passed"),
        "optional in a list": ([{"review": "Good.", "reply": None}], [], "passed"),
        "text of a reply": ({"response": {"text": "", "id": 7}}, [], "failed"),
        "a call in a reply": ({"response": {"content": "", "tool_calls": [{"name": "a"}]}}, [], "passed"),
        "remark in a reply": ({"response": {"message": "", "total": 3}}, [], "passed"),
        "empty page": ({"response": {"content": [], "total": 0}}, [], "passed"),
        "in an envelope": ({"data": {"output": ""}, "id": 7}, [], "failed"),
        "by another name": ({"message": "", "id": 7}, [{"length": {"minimum": 1, "field": "message"}}], "failed"),
        "a later key": ({"answer": None, "reply": "Hello"}, [], "passed"),
        "a function's body": ({"statusCode": 200, "body": '{"reply": ""}'}, [], "failed"),
        "a record": ({"summary": "It is open.", "ticket": {"reply": ""}}, [], "passed"),
        "beside an echo": ({"question": "Is it open?", "result": {"answer": ""}}, [], "failed"),
        "no results in an envelope": ({"data": {"output": []}, "id": 7}, [], "passed"),
    }
    project.suite([{"id": name, "input": name, "checks": [ban, *row[1]]} for name, row in rows.items()])
    project.write("evals/schema.json", '{"type": ["object", "array"]}')
    project.answers({name: row[0] for name, row in rows.items()})
    result = project.run()
    assert {name: result.attempt(name)["status"] for name in rows} == {name: row[2] for name, row in rows.items()}


def test_a_check_of_another_field_excuses_a_blank_reply_from_no_check_of_its_words(project):
    ban, label, both = {"forbidden_text": ["guarantee"]}, {"label": "a"}, {"label": "a", "reply": ""}
    kinds = {
        "expected": lambda fields: ("expected_fields", fields),
        "allowed": lambda fields: ({"allowed_values": {"values": {key: [fields[key]] for key in fields}}}, None),
        "rule": lambda fields: ({"business_invariants": [{"name": "a", "then": fields}]}, None),
        "equal": lambda fields: ({"equals": list(fields.values())[-1], "field": list(fields)[-1]}, None),
    }
    rows = {
        "ban": ("", label, [ban], "failed"),
        "limit": ("", label, [{"length": 99, "field": "reply"}], "failed"),
        "form": ("", label, ["json_only", {"length": 99, "field": "label"}], "passed"),
        "null": (None, label, [ban], "passed"),
        "asked for": ("", both, [ban], "passed"),
    }
    suite, answers, wanted = [], {}, {}
    for kind, make in kinds.items():
        for row, (reply, fields, others, status) in rows.items():
            name, (check, expected) = f"{kind} {row}", make(fields)
            suite.append({"id": name, "input": name, "checks": [check, *others], "expected": expected})
            answers[name], wanted[name] = label | {"reply": reply}, status
    project.suite(suite)
    project.answers(answers)
    result = project.run()
    assert {name: result.attempt(name)["status"] for name in wanted} == wanted
    assert result.failures("expected ban") == {"forbidden_text#1": "the answer's reply is empty"}


def test_same_if_takes_a_number_and_its_text_for_one_order(project):
    rules = "{id: c, version: 1, writes: {pay: {same_if: [order]}}, rules: {duplicate_created: {}}}"
    project.write("evals/contract.yaml", rules)
    orders = {"text": "1", "float": 1.0, "float-text": "1.0", "other": "2", "longer": 10}
    cases = [{"id": name, "input": name, "checks": [{"verifier_contract": "contract.yaml"}]} for name in orders]
    project.suite(cases, app={"python": "app:answer", "reply": {"output": "answer", "trace": "trace"}})
    first = call("pay", {"id": 1}, order=1, idempotency_key="a")
    traces = {name: [first, call("pay", {"id": 2}, order=order, idempotency_key="b")] for name, order in orders.items()}
    project.answers({name: {"answer": "Paid.", "trace": trace} for name, trace in traces.items()})
    result = project.run()
    assert [result.attempt(name)["status"] for name in orders] == ["failed"] * 3 + ["passed"] * 2, result.text
