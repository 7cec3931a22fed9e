"""Seeing why a case failed: a run's own output, `show --case`, and the record behind both."""

import json
import os
import re
import stat
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import retrieval
from tests.support.prose import BLUNT, RUDE, Prose
from tests.support.providers import KEY

QUESTION, BEFORE, AFTER = "Do you ship to Alaska?", "Yes, we ship to Alaska in five days.", "Yes, we ship in five days."
BASE = ("--baseline", "HEAD")


def case(name, question=None, **more):
    return {"id": name, "input": question or f"about {name}", "checks": [{"contains": "Alaska"}]} | more


@pytest.fixture
def shop(project):
    """One regression and one case that passes."""
    project.suite([case("shipping", QUESTION), case("fine")])
    project.answers({QUESTION: BEFORE, "about fine": "Alaska is a fine place."})
    project.commit()
    project.answers({QUESTION: AFTER, "about fine": "Alaska is a fine place."})
    return project


def records(project):
    return list(project.state.rglob("*.jsonl"))


def explains(text):
    return all(line in text for line in (f"Input      {QUESTION}", f"- {BEFORE}", f"+ {AFTER}"))


def test_a_terminal_shows_why_and_nothing_that_is_published_does(shop):
    files = {form: shop.scratch / form for form in ("output", "markdown", "junit", "html")}
    shown = shop.at_a_terminal("run", *BASE, *(f"--{form}={file}" for form, file in files.items()))
    assert shown.code == 1, shown.text
    assert explains(shown.text), shown.text
    assert "evalveto show --case shipping" in shown.text
    assert "fine place" not in shown.text
    page = files.pop("html").read_text()
    assert AFTER in page
    assert "record on this machine" in page
    assert "html (it holds answers" in shown.text
    assert stat.S_IMODE((shop.scratch / "html").stat().st_mode) == 0o600
    assert [form for form, file in files.items() if "five days" in file.read_text()] == []
    assert [
        file for file in (shop.scratch / "cache").rglob("*") if file.is_file() and b"five" in file.read_bytes()
    ] == []


def test_a_pipe_gets_the_answers_only_when_it_asks(shop):
    page = shop.scratch / "page.html"
    quiet = shop.cli("run", *BASE, "--html", page)
    assert "five days" not in quiet.text + page.read_text()
    assert "evalveto show --case shipping" in quiet.text
    assert explains(shop.cli("run", *BASE, "--verbose").text)  # the baseline's first attempt is now a cached one
    assert explains(shop.cli("show", "--verbose").text)
    shop.cli("show", "--verbose", "--no-record", "--html", page)
    assert "five days" not in page.read_text()
    assert "five days" not in shop.cli("run", *BASE, "--verbose", "--no-record").text
    assert not records(shop)


def test_show_has_any_case_of_the_last_run_and_calls_nothing(shop):
    assert "run `evalveto run` first" in shop.cli("show", "--case", "fine").text
    shop.run(*BASE, output="first.json")
    shop.write("app.py", "raise SystemExit('called')")
    shown = shop.cli("show", "--case", "shipping", "--case", "fine")
    assert shown.code == 0, shown.text
    assert explains(shown.text), shown.text
    assert re.search(r"Answer +Alaska is a fine place.\n +\(the same on both sides\)", shown.text)
    assert re.search(r"candidate 2: failed · run again", shown.text)
    assert "Shown      baseline attempt 1 (passed) and candidate attempt 1 (failed)" in shown.text
    assert re.search(r"candidate 1: .* shown above\n +candidate 2: .* as candidate 1\n", shown.text)
    assert explains(shop.cli("show", shop.scratch / "first.json", "--case", "shipping").text)
    typo = shop.cli("show", "--case", "shiping")
    assert typo.code == 2
    assert "did you mean `shipping`" in typo.text

    shop.answers({QUESTION: "Another answer.", "about fine": "Alaska"})
    shop.run(*BASE)
    older = shop.cli("show", shop.scratch / "first.json", "--case", "shipping").text
    assert "Another answer" not in older
    assert "five days" not in older
    assert "all that the report holds" in older
    (record,) = records(shop)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (record.parent, record)] == [0o700, 0o600]
    os.utime(record, (time.time() - 8 * 86400,) * 2)
    assert "Another answer" not in shop.cli("show", "--case", "shipping").text
    assert not records(shop)


@pytest.mark.parametrize(
    "env",
    [{"CI": "1"}, {"CI": "false", "GITLAB_CI": "true"}, {"JENKINS_URL": "http://ci/"}, {"bamboo_buildKey": "A-B"}],
)
def test_under_ci_there_is_no_record_and_no_answer(shop, env):
    page = shop.scratch / "page.html"
    run = shop.at_a_terminal if "CI" not in env else shop.cli
    shown = run("run", *BASE, "--verbose", "--html", page, env=env)
    assert shown.code == 1
    assert "Under CI no record is kept" in shown.text
    later = shop.cli("show", "--case", "shipping", env=env)
    assert later.code == 0
    assert "five days" not in shown.text + later.text + page.read_text()
    assert not shop.state.exists()


def test_the_record_is_redacted_and_inert_and_has_no_closed_case(project):
    secret, card = "hunter2-" + "x9Qw71LmZp", "4111 1111 1111 1111"
    project.env["SHOP_TOKEN"] = secret
    answers = {
        "about secret": f"Write to ann@example.org with {secret}, card {card}",
        "about field": {"customer": "Ann Lee", "note": "Ann Lee asked"},
        "about escapes": "\x1b]0;title\x07\x1b[2Jgone\r\u202eover\n::error::x",
        "about long": "word " * 9998 + f"{secret} and more" + " word" * 50_000,
        "the closed question": "the closed answer",
    }
    project.suite(
        [case(name) for name in ("secret", "field", "escapes", "long", "crash")],
        suite={"case_files": ["cases.jsonl", {"path": "closed.jsonl", "closed": True}]},
        redaction={"fields": ["customer"]},
    )
    project.write("evals/closed.jsonl", json.dumps(case("hidden-id", "the closed question")))
    error = "No stock for Ann's order\n" + "at length " * 200 + f"the end, {secret}"
    app = f"def answer(text):\n    if 'crash' in text:\n        raise ValueError({error!r})\n"
    app += f"    return {answers!r}[text]"
    project.write("app.py", app.encode())
    shown = project.at_a_terminal("run", "--verbose", env={"NO_COLOR": ""}).text
    everything = shown + records(project)[0].read_text() + project.cli("show", "--case", "long").text
    private = ["hunter2", "ann@example", card, "Ann Lee", "closed question", "closed answer", "hidden-id"]
    assert [text for text in private if text in everything] == []
    assert "Write to [EMAIL_" in shown
    assert "[cut]" in everything
    assert "No stock for Ann's order\n" in shown
    assert "at length " * 200 + "the end, [SECRET_" in " ".join(shown.split())
    assert r"\x1b]0;title\x07\x1b[2Jgone\r\u202eover" in shown
    assert not re.search("\x1b]|\x1b\\[2J|\x07|\u202e", shown)
    sealed = re.search(r"\(closed \w+\)", shown)[0]
    assert [project.cli("show", "--case", name).code for name in ("hidden-id", sealed)] == [2, 2]


def test_the_run_of_a_merge_is_the_suite_s_last_run(shop):
    shop.git("switch", "-qc", "change")
    shop.commit()
    shop.git("switch", "-q", "main")
    shop.write("notes.txt", "Main has moved on.")
    shop.commit()
    shop.git("switch", "-q", "change")
    assert "evalveto show --case shipping" in shop.run("--base", "main").text
    assert explains(shop.cli("show", "--case", "shipping").text)


def test_an_app_that_does_not_start_has_its_whole_error_shown(shop):
    shop.write("app.py", "raise RuntimeError('the price list of Nome is missing')")
    assert "the price list of Nome is missing" in shop.cli("run", *BASE, "--verbose").text
    shop.commit()
    shop.answers({QUESTION: BEFORE, "about fine": "Alaska"})
    assert "the price list of Nome is missing" in shop.cli("run", *BASE, "--verbose").text


@pytest.mark.parametrize("place", ["repo/home", "cache/home", "file/home"])
def test_a_home_folder_that_is_unfit_gets_no_record(shop, place):
    (shop.scratch / "file").touch()
    (temporary := shop.scratch / "tmp").mkdir()
    del shop.env["XDG_STATE_HOME"]
    shop.env |= {"HOME": str(shop.scratch / place), "TMPDIR": str(temporary)}
    shop.run(*BASE)
    assert explains(shop.cli("show", "--case", "shipping").text)
    holders = [file for file in shop.scratch.rglob("*.jsonl") if AFTER in file.read_text()]
    assert [file.is_relative_to(temporary) for file in holders] == [True]


def test_runs_at_once_each_show_their_own_and_each_suite_has_one_record(shop):
    shop.write("app.py", "import os\ndef answer(text):\n    return 'said by ' + os.environ['WHO']")
    shop.write("evals/other.yaml", (shop.path / "evals/config.yaml").read_text())
    suites = {"first": "config", "second": "config", "third": "other"}

    def run(who):
        words = ("run", "--verbose", f"--suite=evals/{suites[who]}.yaml", f"--output={shop.scratch / who}")
        return shop.cli(*words, env={"WHO": who}).text

    with ThreadPoolExecutor(3) as pool:
        texts = list(pool.map(run, suites))
    assert [set(re.findall(r"said by (\w+)", text)) for text in texts] == [{who} for who in suites]
    assert "evalveto show --suite evals/other.yaml --case shipping" in texts[2]
    assert "said by third" in shop.cli("show", "--suite", "evals/other.yaml", "--case", "fine").text
    assert len(list(records(shop)[0].parent.glob("*.jsonl*"))) == 2


ASKS = """
import json, os, urllib.request

def answer(text, history, tools):
    order = tools["find_order"](number=NUMBER)
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": text}]
    body = json.dumps({"model": "m", "messages": messages}).encode()
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
    asked = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    return {"text": json.load(urllib.request.urlopen(asked))["choices"][0]["message"]["content"],
            "chunks": [{"id": "rates", "text": f"Rates for zone {NUMBER}"}]}
"""


def test_show_has_turns_tool_calls_chunks_and_how_the_requests_differ(project, model):
    model.behaviour = lambda call: "To Alaska too." if "every state" in call.system else "Only nearby."
    project.env |= model.env
    talk = {"id": "talk", "turns": [{"input": "Hello"}, {"input": QUESTION}], "checks": [{"contains": "Alaska"}]}
    app = {"python": "app:answer", "reply": {"output": "text", "chunks": "chunks"}}
    project.suite([talk | {"tools": {"find_order": {"result": {"state": "packed"}}}}], app=app)
    project.write("app.py", ASKS + "NUMBER, PROMPT = 7, 'Be kind.\\nWe ship to every state.'")
    project.commit()
    project.write("app.py", ASKS + "NUMBER, PROMPT = 8, 'Be kind.\\nWe ship nearby.'")
    ran = project.run(*BASE)
    assert ran.code == 1, ran.text
    asked, shown = len(model.calls), project.cli("show", "--case", "talk").text
    lines = {" ".join(line.split()) for line in shown.splitlines()}
    wanted = {"Turn 1 Hello", f"Turn 2 {QUESTION}", "- To Alaska too.", "+ Only nearby.", "Be kind."}
    wanted |= {'- find_order({"number": 7})', '+ find_order({"number": 8})', 'result: {"state": "packed"}'}
    wanted |= {"+ rates: Rates for zone 8", "- We ship to every state.", "+ We ship nearby.", "user message: Hello"}
    assert wanted - lines == set(), shown
    assert '"7"' not in shown
    used = ran.report["candidate"]["metrics"]["total_tokens"]
    assert re.search(rf"candidate 1: .* 2 requests · {used} tokens", shown), shown
    assert len(model.calls) == asked
    assert KEY not in records(project)[0].read_text()
    assert "Rates for zone" not in json.dumps(ran.report)


def test_a_case_that_only_live_retrieval_fails_is_explained_as_that(project):
    retrieval.set_up(project)
    retrieval.write_index(project, a=retrieval.CHUNKS[1:])
    shown = project.cli("run", *BASE, "--retrieval", "both", "--verbose").text
    assert re.search(r"a  with live retrieval\n.*\n.*\n +- 30 days\n +\+ 14 days", shown), shown
    assert "Evals blocked: 1 regression with live search" in shown
    assert re.search(r"0 failed, 0 errors with frozen chunks · \d+ passed, 1 failed, 0 errors with live search", shown)
    frozen, live = project.cli("show", "--case", "a").text.split("live retrieval")
    assert ("+ 14 days" in frozen, "+ 14 days" in live, f"- rule: {retrieval.RULE}" in live) == (False, True, True)


def test_the_diagnosis_names_a_chunk_whose_text_alone_changed(project):
    retrieval.set_up(project)
    retrieval.write_index(project, a=[{"id": "rule", "text": "Nothing goes back."}, retrieval.CHUNKS[1]])
    shown = project.cli("run", *BASE, "--retrieval", "both").text
    assert "retrieved `rule`, `other`, as the baseline did; the text of `rule` has changed" in shown, shown


def test_a_pair_that_was_judged_worse_comes_with_the_judge_s_reason(project, model):
    app = Prose(project, model)
    app.begin()
    result = app.change(BLUNT, "--verbose")
    assert f"+ {RUDE}" in result.text, result.text
    assert "talks down to Maria Lopez" in result.text
    assert "Maria Lopez" not in json.dumps(result.report)


def test_a_judge_that_replies_in_prose_is_quoted_here_and_nowhere_else(project, model):
    app = Prose(project, model)
    app.begin()
    usual = model.behaviour
    model.behaviour = lambda call: "I rather like Maria's answer." if "<first-" in call.text else usual(call)
    result = app.change(BLUNT, "--verbose")
    assert "I rather like Maria's answer." in " ".join(result.text.split()), result.text
    assert "Maria's" not in json.dumps(result.report)


def test_the_first_difference_in_the_tool_calls_is_told_with_its_text(project):
    project.suite([case("mail", tools={"send": {"result": 1}})])
    app = "def answer(text, tools):\n    tools['send'](note={0!r})\n    return {0!r}"
    project.write("app.py", app.format("Off to Alaska"))
    project.commit()
    project.write("app.py", app.format("Off to Nome"))
    shown = " ".join(project.cli("run", *BASE, "--verbose").text.split())
    assert (
        'is at call 1: `"send"` gets `"note"` = `"Off to Alaska"` on the baseline, `"note"` = `"Off to Nome"`' in shown
    )


def test_an_inherited_failure_is_set_beside_the_base(shop):
    shop.answers({QUESTION: BEFORE, "about fine": "Alaska"})
    shop.commit()
    assert shop.cli("accept").code == 0
    shop.answers({QUESTION: AFTER, "about fine": "Alaska"})
    shop.commit()
    shop.git("switch", "-qc", "change")
    shop.answers({QUESTION: "We do ship.", "about fine": "Alaska"})
    shown = shop.cli("run", "--base", "main", "--verbose").text
    assert "already broken on the base commit: passed 0/" in shown, shown
    assert re.search(rf"- base  \+ candidate\n +- {AFTER}\n +\+ We do ship", shown), shown
    assert re.search(rf"accepted \d: passed.*\n +{BEFORE}", shop.cli("show", "--case", "shipping").text)


@pytest.mark.parametrize(
    ("publishes", "said"), [(False, "the sides differ, in a part that is cut off"), (True, "[-Alaska-][+Nome+]")]
)
def test_answers_that_differ_only_past_the_record_s_cut_are_not_called_the_same(project, publishes, said):
    project.suite([case("long")], report={"include_raw_outputs": publishes})
    project.answers({"about long": "word " * 11_000 + "Alaska"})
    project.commit()
    project.answers({"about long": "word " * 11_000 + "Nome"})
    shown = project.cli("run", *BASE, "--verbose", env={"COLUMNS": "80"}).text
    assert said in shown, shown
    assert max(len(line) for line in shown.splitlines() if line.startswith("    ")) <= 80


@pytest.mark.slow
def test_python_and_pytest_show_why_but_pytest_s_junit_file_does_not(shop):
    code = "import evalveto; assert not evalveto.run(baseline='HEAD', verbose=True).cases[0].candidate.runs[0].output"
    shown = shop.at_a_terminal("-c", code, program=[sys.executable, "-P"])
    assert shown.code == 0, shown.text
    assert explains(shown.text), shown.text
    words = ("--evalveto=evals/config.yaml", "--evalveto-args=--baseline=HEAD", f"--junitxml={shop.scratch}/junit.xml")
    shown = shop.at_a_terminal(*words, program=[sys.executable, "-m", "pytest"])
    assert shown.code == 1, shown.text
    assert explains(shown.text), shown.text
    assert "five days" not in (shop.scratch / "junit.xml").read_text()


@pytest.mark.parametrize(
    ("words", "typed", "publishes"),
    [([], "\n", False), ([], "y\n", True), (["--publish-answers"], None, True), ([], None, False)],
    ids=["enter", "yes", "the flag", "no terminal"],
)
def test_init_asks_whether_answers_are_published_and_its_suite_explains_either_way(project, words, typed, publishes):
    project.write("app.py", f"def answer(text):\n    return {BEFORE!r}")
    words = ["init", "--app", "app:answer", "--input", QUESTION, "--no-call", *words]
    started = project.cli(*words) if typed is None else project.at_a_terminal(*words, typed=typed)
    assert started.code == 0, started.text
    assert ("Show answers to everyone" in started.text) == (typed is not None)
    project.commit()
    project.write("app.py", "def answer(text):\n    return ''")
    shown = project.cli("run", *BASE, "--verbose", "--markdown", comment := project.scratch / "comment.md").text
    assert f"Input      {QUESTION}" in shown, shown
    assert f"- {BEFORE}" in shown
    assert QUESTION in comment.read_text()
    assert (BEFORE in comment.read_text()) == publishes
