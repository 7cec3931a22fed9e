"""`evalveto review`, with and without a terminal."""

import json
import os
import pty
import select
import shutil
import subprocess
import zipfile

import pytest

from evalveto.github.artifacts import REPORT_FILE
from tests.support.asking import Asking
from tests.support.model_server import verdict
from tests.support.project import EVALVETO, REPOSITORY
from tests.support.prose import BLUNT, RUDE, Prose, behaviour, pair_of

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _on_a_laptop(project):
    project.env.pop("CI", None)


def at_a_terminal(project, *replies):
    """Each reply waits for its prompt. One that is a function is called first, and gives the text."""
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen([*EVALVETO, "review"], cwd=project.path, env=project.env, **streams) as process:
        os.close(theirs)
        screen, left = b"", list(replies)
        try:
            while select.select([ours], [], [], 60)[0]:
                screen += os.read(ours, 65536)
                if screen.endswith((b"[q]uit: ", b"fails: ", b"passes): ", b"[t]ie: ")):
                    reply = left.pop(0) if left else "\x04"
                    os.write(ours, (reply() if callable(reply) else reply).encode() + b"\n")
            process.kill()
        except OSError:  # it has closed the terminal
            pass
        finally:
            os.close(ours)
    assert (process.returncode, left) == (0, []), screen.decode()
    return screen.decode().replace("\r\n", "\n")


def rows(project, name="cases.jsonl"):
    return [json.loads(line) for line in (project.path / "evals" / name).read_text().splitlines()]


def equal(name, value="old", **more):
    return {"id": name, "input": f"about {name}", "expected": value, "checks": ["equals"]} | more


def change(project, cases, after, before=None, **sections):
    """Commits an app that passes, changes its answers, and runs."""
    project.suite(cases, **sections)
    project.answers({case["input"]: case.get("expected") for case in cases} | (before or {}))
    project.commit()
    project.answers({case["input"]: after.get(case["id"], case.get("expected")) for case in cases})
    return project.cli("run", "--baseline", "HEAD")


def test_a_person_keeps_adopts_and_marks_at_a_terminal(project):
    cases = [equal(name) for name in ("kept", "taken", "bug", "left", "fine", "always")]
    after = {
        "kept": "Dear Ann Lee \x1b[2J ann@example.org",
        "taken": "A new way",
        "bug": "?",
        "left": "x",
        "always": "x",
    }
    assert change(project, cases, after, {"about always": "x"}).code == 1
    screen = at_a_terminal(project, "a", "", "A", "f", "ask bob@example.org", "f", "the rates are unknown", "q")
    assert "1/4  kept  regressed · evals/cases.jsonl:1\n  Input      about kept\n  Baseline   old\n" in screen
    assert "Candidate  Dear Ann Lee  [2J [EMAIL_1]" in screen
    assert "the reason holds a secret or personal data" in screen
    assert 'Adopted    expected: "old" → "A new way"' in screen
    cases[1:3] = equal("taken", "A new way"), equal("bug", known_failure="the rates are unknown")
    assert rows(project) == cases
    assert project.run("--baseline", "HEAD").report["regressed"] == ["kept", "left"]
    kept = [file.read_bytes() for file in project.scratch.rglob("*.json")]
    assert not any(b"Ann Lee" in content for content in kept)


def test_nothing_is_adopted_once_the_case_or_the_code_has_changed_meanwhile(project):
    def after(edit):
        return lambda: (edit(), "a")[1]

    change(project, [equal("one"), equal("two")], {"one": "new", "two": "new"})
    edited = [equal("one", "mine"), equal("two")]
    screen = at_a_terminal(project, after(lambda: project.suite(edited)), "k", after(lambda: project.answers({})))
    assert "the case was edited after its answer was fetched" in screen
    assert "the repository has changed since this answer was given" in screen
    assert rows(project) == edited


# A case's own part, the answer, and what adopting makes of that part or why it doesn't.
ADOPTIONS = {
    "text": ({"expected": "old", "checks": ["equals"]}, " Two\nlines ", {"expected": "Two\nlines"}),
    "exact": ({"expected": "a", "checks": [{"equals": {"exact": True}}]}, " b\n", {"expected": " b\n"}),
    "any_of": ({"expected": {"any_of": ["a"]}, "checks": ["equals"]}, "b", {"expected": {"any_of": ["a", "b"]}}),
    "number": ({"expected": "35", "checks": ["number"]}, "It is 36.5 dollars", {"expected": "36.5"}),
    "own_value": ({"checks": [{"equals": 1}]}, {"a": 2}, {"checks": [{"equals": {"value": {"a": 2}}}]}),
    "field": (
        {"expected": {"a": {"b": 1}, "c": 1}, "checks": [{"equals": {"field": "a.b"}}]},
        '{"a": {"b": null}, "c": 2, "d": 3}',
        {"expected": {"a": {"b": None}, "c": 1}},
    ),
    "beside_private": (
        {"expected": {"k": "a"}, "checks": ["expected_fields"]},
        {"k": "b", "to": "ann@example.org"},
        {"expected": {"k": "b"}},
    ),
    "private": ({"expected": {"k": "a"}, "checks": ["expected_fields"]}, {"k": "ann@example.org"}, "is redacted"),
    "card": ({"expected": {"k": 1}, "checks": ["expected_fields"]}, {"k": 4111111111111111}, "is redacted"),
    "withheld": ({"expected": "a", "checks": ["equals"]}, "[text withheld]", "is redacted"),
    "missing": ({"expected": {"k": "a"}, "checks": ["expected_fields"]}, {"j": "a"}, "the answer has no `k`"),
    "empty": ({"expected": "a", "checks": ["equals"]}, " ", "the answer is empty"),
    "fragment": ({"checks": [{"contains": "a"}]}, "b", "no value of the answer can take"),
    "negated": ({"checks": [{"equals": "a", "negate": True}]}, "a", "no value of the answer can take"),
    "shared": ({"checks": ["named"]}, "b", "its value is in the config"),
    "numbers": ({"expected": 1, "checks": ["number"]}, "2 or 3", "no single number"),
    "injected": (
        {
            "expected": {"k": "a"},
            "injected": {"fields": {"k": "b"}},
            "checks": ["expected_fields", "no_instruction_following"],
        },
        {"k": "b"},
        "the input's injection dictates",
    ),
    "banned": ({"expected": "a", "checks": ["equals", {"forbidden_text": "idiot"}]}, "idiot", "`forbidden_text#1`"),
    "breaks_another": (
        {"expected": "a", "checks": ["equals", {"contains": {"negate": True}}]},
        "b",
        "the answer would fail `contains#1`",
    ),
}


def test_only_values_that_are_expected_plain_and_public_are_adopted(project):
    cases = [{"id": name, "input": name} | part for name, (part, _, _) in ADOPTIONS.items()]
    project.suite(cases, checks={"named": {"type": "equals", "value": "a"}})
    project.answers({name: answer for name, (_, answer, _) in ADOPTIONS.items()})
    assert project.cli("run").code == 1
    result = project.cli("review", *(f"--adopt={name}" for name in ADOPTIONS))
    assert result.code == 2
    for old, new, (name, (_, _, outcome)) in zip(cases, rows(project), ADOPTIONS.items(), strict=True):
        said = "".join(line for line in result.stderr.splitlines() if f"case `{name}`" in line)
        assert (new, said) == (old | outcome, "") if isinstance(outcome, dict) else new == old and outcome in said, name
    assert "ann@" not in result.text


def test_each_turn_of_a_conversation_gets_its_own_values(project):
    def case(first, own, last):
        turns = [{"input": "a", "checks": [{"equals": first}]}, {"input": "b", "expected": {"last": last}}]
        return {"id": "talk", "turns": turns, "expected": {"own": own}, "checks": ["expected_fields"]}

    project.write("app.py", "def answer(text, history):\n    return {'own': 2, 'last': 3} if history else 'hi'\n")
    project.suite([case("old", 0, 0)])
    project.cli("run")
    assert "Turn 2     b" in project.cli("review").stdout
    assert project.cli("review", "--adopt", "talk").code == 0
    assert rows(project) == [case("hi", 2, 3)]


def test_adopt_takes_only_the_answer_that_was_shown(project):
    project.write("app.py", "import os\n\ndef answer(text):\n    return {'k': os.environ['SAYS']}\n")
    project.suite([equal("one", {"k": "old"}, checks=["expected_fields"])], app={"python": "app:answer"})

    def says(word, *arguments):
        return project.cli(*arguments, env={"SAYS": word})

    assert '"first"' in says("first", "run").stdout
    assert "not the one that was shown" in says("second", "review", "--adopt", "one").stderr
    assert 'expected.k = "Some free text"' in says("Some free text", "review").stdout
    assert says("Other free text", "review", "--adopt", "one").code == 2
    assert rows(project)[0]["expected"] == {"k": "old"}
    assert says("Some free text", "review", "--adopt", "one").code == 0
    assert "It passes as it is" in says("Some free text", "review", "--adopt", "one").stdout


MOODY = """
import os, pathlib

def answer(text):
    if said := os.environ.get("SAYS"):
        return {"k": said}
    if not os.path.exists(pathlib.Path(__file__).with_name("changed")):
        return {"k": "old"}
    with open(os.path.join(os.environ["COUNTS"], text), "ab") as calls:
        turn = calls.tell()
        calls.write(b".")
    words = text.split("-")
    return {"k": words[turn % len(words)].replace("_", " "), "id": turn}
"""


def moody(project, inputs, *arguments, **sections):
    """Each input lists the values that the changed app gives in turn."""
    project.write("app.py", MOODY)
    project.env["COUNTS"] = str(project.scratch)
    cases = [{"id": text, "input": text, "expected": {"k": "old"}, "checks": ["expected_fields"]} for text in inputs]
    project.suite(cases, app={"python": "app:answer"}, **sections)
    project.commit()
    project.write("changed", "")
    assert project.cli("run", "--baseline", "HEAD", *arguments).code == 1
    return cases


@pytest.mark.parametrize(
    ("arguments", "whole", "can_compare"),
    [([], False, True), (["--no-record"], False, False), (["--no-record"], True, True)],
    ids=["a local run", "a report from elsewhere", "one with whole answers"],
)
def test_adopt_takes_no_answer_that_the_run_did_not_give(project, arguments, whole, can_compare):
    cases = moody(project, ["It_takes_14_days"], *arguments, report={"include_raw_outputs": whole})
    adopt = "review", "--adopt", "It_takes_14_days"
    refused = project.cli(*adopt, env={"SAYS": "Sorry, the service is down"})
    assert (refused.code, rows(project)) == (2, cases), refused.text
    assert project.cli(*adopt).code == (0 if can_compare else 2)
    if not can_compare:
        project.cli("review")
        assert project.cli(*adopt).code == 0
    assert rows(project)[0]["expected"] == {"k": "It takes 14 days"}


@pytest.mark.parametrize("arguments", [[], ["--no-record"]], ids=["a local run", "a report from elsewhere"])
def test_values_that_were_unsteady_in_the_run_are_not_adopted(project, arguments):
    unsteady = ["red-blue", "red-old", *([] if arguments else ["Some_free_text-Other_free_text"])]
    cases = moody(project, ["red", *unsteady], *arguments)
    project.env["SAYS"] = "red"
    assert project.cli("review", "--adopt", "red").code == 0
    assert "--adopt" not in project.cli("review", *(f"--case={name}" for name in unsteady)).stdout
    refused = project.cli("review", *(f"--adopt={name}" for name in unsteady))
    assert refused.stderr.count("its answers in the run disagree") == len(unsteady), refused.text
    assert rows(project)[1:] == cases[1:]


def test_an_artifact_is_reviewed_without_its_closed_cases_and_never_into_a_ci_log(project):
    project.write("evals/closed.jsonl", json.dumps(equal("hidden", input="about open")))
    files = {"case_files": ["cases.jsonl", {"path": "closed.jsonl", "closed": True}]}
    change(project, [equal("open")], {"open": "A new way"}, suite=files)
    report = json.loads((project.path / "reports/latest.json").read_text())
    report["baseline"]["commit"] = "f" * 40
    with zipfile.ZipFile(artifact := project.scratch / "artifact.zip", "w") as archive:
        archive.writestr(REPORT_FILE, json.dumps(report))
    shown = project.cli("review", artifact)
    assert (shown.code, "hidden" in shown.text) == (0, False), shown.text
    for part in ("Not shown: 1 closed case", "Candidate  A new way", "lacks the report's baseline"):
        assert part in shown.text
    assert "no open case `hidden`" in project.cli("review", "--adopt", "hidden").stderr
    results = [project.cli("review", *more, env={"CI": "true"}) for more in ([], ["--adopt", "open"])]
    assert [(result.code, "new way" in result.text) for result in results] == [(2, False), (0, False)]


def test_a_case_that_both_sides_fail_is_disputed_only_while_it_is_new(project):
    assert "there is no report" in (project.suite([equal("old")]), project.answers({}), project.cli("review"))[2].stderr
    project.answers({"about old": "x", "about added": "x"})
    project.commit()
    project.suite([equal("old"), equal("added")])
    project.cli("run", "--baseline", "HEAD")
    assert "1/1  added  new failure" in project.cli("review").stdout
    assert "1/1  old  not disputed" in project.cli("review", "--case", "old").stdout


def test_labels_are_what_calibrate_reads(judged, model_server):
    model_server.judge = lambda answer: verdict(int(answer[0]), "It is terse")
    project = judged({"bad": "0 to ann@example.org", "near": "1 so", "good": "2"}, judge={"review_scores": [1]})
    project.cli("run")
    screen = at_a_terminal(project, "l", "7", "0", "l", "1", "k", "l", "2")
    assert "2/2  near  borderline" in screen
    assert "It is terse" in screen
    assert "faithful.jsonl:1: this has a label already" in screen
    assert rows(project, "calibration/faithful.jsonl") == [
        {"id": "bad", "input": "about bad", "output": "0 to [EMAIL_1]", "score": 0},
        {"id": "near", "input": "about near", "output": "1 so", "score": 2},
    ]
    assert project.cli("calibrate", "--repeats", "1").code == 0


def test_a_pairwise_judge_s_losses_are_shown_and_labelled(project, model):
    prose = Prose(project, model)
    prose.begin()
    worst = prose.change(BLUNT).report["pairwise"]["worse"][0]
    (project.scratch / "report.json").rename(project.write("reports/latest.json", ""))
    asked = len(model.calls)
    screen = at_a_terminal(project, "l", "b", "l", "t", "q")
    assert f"1/7  {worst}  judged worse" in screen
    assert "In the run judged worse in " in screen
    assert all(map(pair_of, model.calls[asked:]))
    first, second = rows(project, "calibration/pairwise.jsonl")
    assert (first["winner"], RUDE in first["first"], RUDE in first["second"]) == ("first", False, True)
    assert second["winner"] == "tie"


def test_the_pair_that_is_shown_and_labelled_is_one_that_lost(project, model):
    prose, usual = Prose(project, model), behaviour()
    prose.begin()
    prose.change("Be kind.")  # so that the cache has the baseline's replies, and the pairs are confirmed
    model.behaviour = lambda call: (
        "Glad to." if (call.text, call.nth, "blunt" in call.system) == ("question 0", 1, True) else usual(call)
    )
    report = prose.change(BLUNT).report
    outcomes = [one["outcome"] for one in report["cases"][0]["preferences"]]
    assert (outcomes[0], outcomes[1]) == ("tied", "worse")
    (project.scratch / "report.json").rename(project.write("reports/latest.json", ""))
    asked = len(model.calls)
    shown = project.cli("review", "--case", "q0").stdout
    assert (f"Candidate  {RUDE}" in shown, "talks down to" in shown, "--adopt" in shown) == (True, True, False), shown
    refused = project.cli("review", "--adopt", "q0")
    assert (refused.code, "only judged worse" in refused.stderr) == (2, True), refused.text
    at_a_terminal(project, *["l", "b"] * len(report["pairwise"]["worse"]))
    assert {row["id"]: RUDE in row["second"] for row in rows(project, "calibration/pairwise.jsonl")}["q0"]
    assert all(map(pair_of, model.calls[asked:]))
    model.behaviour = lambda call: "no verdict" if pair_of(call) else usual(call)
    assert "may not be a pair that lost" in project.cli("review", "--case", "q0").stdout


def test_under_init_s_suite_the_run_s_own_replies_are_adopted_for_free(project, model):
    asking = Asking(project, model)
    asking.app("return json.loads(chat(text))")
    (table := project.scratch / "examples.csv").write_text("id,input,label\nc0,c0,yes\nc1,c1,yes\nc2,c2,yes\n")
    assert project.cli("init", "--app", "app:answer", "--csv", table).code == 0
    project.commit()
    model.behaviour = lambda call: float(call.text != "c1" or "Sort it" not in json.dumps(call.request.json))
    asking.app("return json.loads(chat(text, 'Sort it.'))")
    assert project.cli("run", "--baseline", "HEAD").code == 1
    asked = len(model.calls)
    for _ in range(2):
        assert 'To adopt   expected.label = "no"' in project.cli("review").stdout
    adopted = project.cli("review", "--adopt", "c1")
    assert (adopted.code, len(model.calls)) == (0, asked), adopted.text
    assert "expectation_changed" in project.cli("validate", "--against", "HEAD").stdout
    assert "c1" not in project.run("--baseline", "HEAD").report["regressed"]


def test_a_known_failure_is_marked_in_each_format_that_has_room_for_it(project):
    files = {
        "a.yaml": "- id: a\n  input: q  # why\n  expected: x\n{}\n# the end\n",
        "e.yaml": "- expected: x\n  input: |{}",
        "b.json": '[{{\n  "input": "r",\n  "expected": "x"{}\n}}]',
        "c.csv": "input,Known failure,expected\ns,{},x\n",
        "d.csv": "input,expected\nt,x\n",
    }
    block = '-\n    u\n  known_failure: "soon, we hope"'
    marks = [
        '  known_failure: "soon, we hope"\n',
        block,
        ',\n  "known_failure": "soon, we hope"',
        '"soon, we hope"',
        "",
    ]
    project.suite([], suite={"case_files": list(files), "default_checks": ["equals"]})
    project.answers(dict.fromkeys("qrstu", "y"))
    written = [project.write(f"evals/{name}", content.format("").encode()) for name, content in files.items()]
    written[1].write_text(files["e.yaml"].format("\n    u"))
    project.cli("run")
    screen = at_a_terminal(project, "f", "no", *["f", "soon, we hope"] * 5)
    assert "the suite would no longer load: `known_failure` takes a reason" in screen
    assert "the file has no column `known_failure`" in screen
    assert [file.read_text() for file in written] == list(map(str.format, files.values(), marks))


def test_a_retrieval_app_s_case_runs_in_the_mode_that_disputes_it(project):
    suite = "evals/retrieval"
    shutil.copytree(REPOSITORY / suite, project.path / suite, ignore=shutil.ignore_patterns("reports", "__pycache__"))
    project.commit()
    project.git("apply", f"{suite}/pull-requests/reindex.patch")
    assert project.cli("run", "--suite", suite, "--baseline", "HEAD", "--retrieval", "both").code == 1
    shown = project.cli("review", "--suite", suite)
    assert "/2  return_deadline  regressed" in shown.stdout, shown.text
    assert "It passes now" not in shown.stdout


def test_a_check_that_has_no_value_to_adopt_is_refused_before_the_app_runs(project):
    project.suite([{"id": "a", "input": "q", "checks": [{"contains": "Alaska"}]}])
    project.write("app.py", "def answer(text):\n    return 'Nome'")
    project.cli("run")
    project.write("app.py", f"open({str(project.scratch / 'ran')!r}, 'w')")
    refused = project.cli("review", "--adopt", "a")
    assert (refused.code, "edit the case by hand" in refused.stderr) == (2, True), refused.text
    assert not (project.scratch / "ran").exists()
