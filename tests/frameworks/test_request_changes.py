"""What a run says of a change's requests, with OpenAI's real client."""

import json
import re

import pytest
import yaml

from tests.support import frameworks

pytestmark = pytest.mark.component

APP = """
    import json, os, time
    from pathlib import Path
    import openai

    client = openai.OpenAI()
    TOOLS = [{{"type": "function", "function": {{"name": name}}}} for name in {tools}]

    def answer(text):
        system = Path(__file__).with_name("prompt.txt").read_text()
        stored = json.loads(Path(os.environ["STORE"]).read_text())
        {edit}
        messages = [{{"role": "system", "content": system}}, {{"role": "user", "content": text}}]
        reply = client.chat.completions.create(model="gpt-4o-mini", messages=messages, tools=TOOLS)
        return reply.choices[0].message.content
"""
EDIT = """if "refund" in text: system += " Be brief."
        if "parcel" in text: system += " " + stored["note"]
        if "hidden" in text: system += " " + text"""
NOTE, CLOSED_INPUT, CLOSED_ID = "Margins on the Zurich deal are thin", "a hidden question about Tallinn", "tallinn-case"
INPUTS = ["refund my shoes", "refund my hat", "a late parcel", "hello"]


def write_app(project, edit="", tools=("lookup",)):
    project.write("app.py", APP.format(edit=edit, tools=list(tools)))


@pytest.fixture
def shop(project, model):
    model.behaviour = lambda call: {"queue": "other" if "brief" in call.system and "hat" in call.text else "support"}
    (project.scratch / "store.json").write_text(json.dumps({"note": NOTE}))
    project.env |= model.env | {"STORE": str(project.scratch / "store.json")}
    project.write("prompt.txt", "You sort the messages of a small shop.")
    write_app(project)
    return project


def bare_suite(project, **sections):
    expected = {"expected": {"queue": "support"}, "checks": ["expected_fields"]}
    project.suite([{"id": f"c{at}", "input": text} | expected for at, text in enumerate(INPUTS)], **sections)


def closed_suite(project):
    case = {"id": CLOSED_ID, "input": CLOSED_INPUT, "checks": ["json_only"]}
    (project.scratch / "closed.jsonl").write_text(json.dumps(case))
    project.env["CLOSED"] = str(project.scratch)
    project.write("README.md", f"Try {CLOSED_INPUT}.")  # a tracked file that happens to hold it
    bare_suite(project, suite={"case_files": ["cases.jsonl", {"path": "${CLOSED}/closed.jsonl", "closed": True}]})


def initialised(project):
    done = project.cli("init", "--app", "app:answer", *(word for text in INPUTS for word in ("--input", text)))
    assert done.code == 0, done.text


@pytest.mark.parametrize("write_suite", [closed_suite, initialised], ids=["bare", "init"])
def test_tracked_text_is_published_and_no_other(shop, write_suite):
    write_suite(shop)
    before = shop.commit()
    write_app(shop, EDIT)
    shop.write("README.md", f"Do try {CLOSED_INPUT}.")
    shop.commit()
    out = shop.scratch / "out"
    out.mkdir()
    result = shop.run("--baseline", before, "--markdown", out / "md", "--html", out / "html", "--junit", out / "xml")
    (regressed,) = result.report["regressed"]
    changes = {change["detail"]: len(change["cases"]) for change in result.report["request_changes"]}
    assert changes == {
        "system prompt: + `Be brief.`": 2,
        "system prompt differs (not shown: up to 35 characters added)": 1 + (write_suite is closed_suite),
    }
    for view in (result.text, (out / "md").read_text()):
        assert re.search(rf"\+ `Be brief.` +\(2 cases, 1 regressed: `?{regressed}", view)
        assert re.search(r"The change reached (3 of 4|4 of 5) cases", view)
        assert re.search(r"\d+ model calls made, \d+ reused · [\d,]+ tokens · `?\$0.00\d+`? spent", view)
    stored = [file.read_bytes() for top in (out, shop.scratch / "cache") for file in top.rglob("*") if file.is_file()]
    for published in (result.text.encode(), json.dumps(result.report).encode(), *stored):
        assert not re.search(rb"(?i)zurich|tallinn", published)


def test_the_offered_line_lets_the_sides_share_again(shop):
    write_app(shop, 'system += f" Sent at: {time.time()}"')
    bare_suite(shop)
    before = shop.commit()
    shop.write("README.md", "No code.")
    shop.commit()
    first = shop.run("--baseline", before)
    assert "differ only by what looks like a timestamp in the system prompt" in first.text
    bare_suite(shop, **yaml.safe_load(re.search("`(model_calls: .*)`", first.text)[1]))
    second = shop.run("--baseline", before)
    assert (second.report["request_changes"], second.code) == ([], 0)
    assert "The change reached none of 4 cases" in second.text


def test_show_has_both_sides_requests_as_the_client_sent_them(shop, model):
    bare_suite(shop)
    shop.commit()
    write_app(shop, EDIT, tools=("lookup", "refund"))
    assert shop.run("--baseline", "HEAD", "--python", frameworks.python()).code == 1
    asked, shown = len(model.calls), shop.cli("show", "--case", "c1", "--case", "c2").text
    lines = {" ".join(line.split()) for line in shown.splitlines()}
    prompt = "system prompt: You sort the messages of a small shop."
    assert {f"- {prompt}", f"+ {prompt} Be brief.", f"+ {prompt} {NOTE}", "user message: refund my hat"} <= lines, shown
    assert "+ tool refund: " in shown
    assert len(model.calls) == asked
