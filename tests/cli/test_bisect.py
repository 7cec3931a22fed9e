"""`evalveto bisect`, on real histories."""

import json
import random
import re

import pytest

from tests.support import retrieval
from tests.support.asking import Asking
from tests.support.model_server import verdict
from tests.support.tickets import RIGHT, WRONG, cases

APPS = {
    ".": f"def answer(text):\n    return {RIGHT}\n",
    "x": f"def answer(text):\n    return {WRONG}\n",
    "s": "import a_module_that_is_missing\n",
    "e": "def answer(text):\n    raise RuntimeError('no route')\n",
}
slow = pytest.mark.slow


def accept(project, commit):
    project.write("evals/baselines/accepted.json", json.dumps({"format": 1, "commit": commit}))


def step(project, kind, name):
    project.write("app.py", APPS[kind])
    return project.commit(name)


def history(project, kinds, **sections):
    """A commit for each of APPS' keys. The first is accepted."""
    project.suite(cases(2), **sections)
    commits = [step(project, kind, f"step {at}") for at, kind in enumerate(kinds)]
    accept(project, commits[0])
    return commits


def bisect(project, *args):
    result = project.cli("bisect", "--case", "c0", *args)
    result.named = re.findall(r"^  ([0-9a-f]{40})  ", result.stdout, re.MULTILINE)
    return result


def test_the_commit_is_named_and_nothing_of_the_user_s_is_touched(project):
    commits = history(project, "..xx")
    project.git("bisect", "start")
    project.write("app.py", APPS["."])
    project.git("add", "app.py")

    def files():
        return {file: file.read_bytes() for file in project.path.rglob("*") if file.is_file()}

    before, result = files(), bisect(project)
    assert (result.code, result.named) == (0, [commits[2]]), result.text
    assert "step 2" in result.stdout
    assert "`expected_fields`" in result.stdout
    assert files() == before


@slow
@pytest.mark.parametrize(
    ("kinds", "code", "named", "said"),
    [
        (".x", 0, [1], "broken by"),
        (".xxxxxxxx", 0, [1], "broken by"),
        ("..s.xsx", 0, [4], "Skipped (2)"),
        ("..e..xxx", 0, [5], "broken by"),
        (".e.xx", 0, [3], "broken by"),
        ("..ssx", 3, [2, 3, 4], "can't be told apart"),
        ("..ex", 3, [2, 3], "gave no answer"),
        ("..ee", 0, [2], "`error`"),
        ("xx.xxxx", 0, [3], "broken by"),
        ("xxxxx.xxx", 0, [6], "broken by"),
        (".xxxx..xx", 0, [7], "broken by"),
        ("s..xx", 0, [3], "Skipped (1)"),
        ("xxx", 3, [], "No commit was found"),
        ("x", 3, [], "No commit was found"),
        (".x.", 2, [], "doesn't fail at HEAD"),
        ("..s", 3, [], "can't run"),
    ],
    ids=lambda value: value if isinstance(value, str) and set(value) <= set(APPS) else "",
)
def test_histories(project, kinds, code, named, said):
    commits = history(project, kinds)
    result = bisect(project)
    assert (result.code, result.named) == (code, [commits[at] for at in named]), result.text
    assert said in result.text


@slow
def test_today_s_case_is_used_and_the_search_may_begin_anywhere(project):
    project.write("app.py", APPS["."])
    first = project.commit("before the suite")
    culprit = step(project, "x", "\x1b[2J::error::ghp_" + "a1B2" * 9)
    project.suite(cases(1, expected=WRONG))
    project.commit()
    project.suite(cases(1))
    for args in ((), ("--good", first)):
        result = bisect(project, *args)
        assert (result.code, result.named) == (0, [culprit]), result.text
        assert not re.search("\x1b|a1B2", result.text)


@pytest.mark.parametrize(
    ("args", "said"), [(("--good", "nowhere"), "--good: `nowhere`"), (("--case", "c9"), "no case has the id `c9`")]
)
def test_a_wrong_call(project, args, said):
    history(project, ".x")
    result = bisect(project, *args)
    assert (result.code, said in result.stderr) == (2, True), result.text


@slow
@pytest.mark.parametrize("where", ["branch", "merge", "accepted on the branch"])
def test_merges(project, where):
    (first,) = history(project, ".")
    project.write("a.py", "ON = 0\n")
    project.write("b.py", "ON = 0\n")
    project.write("app.py", f"import a, b\ndef answer(text):\n    return {WRONG} if a.ON + b.ON > 1 else {RIGHT}\n")
    project.commit()
    project.git("checkout", "-q", "-b", "side")
    on_branch = project.commit()
    project.write("a.py", f"ON = {1 if where == 'merge' else 2}\n")
    culprit = project.commit()
    project.commit()
    project.git("checkout", "-q", "main")
    project.write("b.py", "ON = 1\n")
    project.commit()
    project.git("merge", "-q", "--no-ff", "--no-edit", "side")
    merge = project.git("rev-parse", "HEAD")
    project.commit()
    accept(project, on_branch if where.startswith("accepted") else first)
    result = bisect(project)
    assert (result.code, result.named) == (0, [merge if where == "merge" else culprit]), result.text


@slow
def test_a_shallow_clone_is_deepened_elsewhere(project):
    commits = history(project, "..xxx")
    project.commit()
    origin, project.path = project.path, project.scratch / "shallow"
    project.path.mkdir()
    project.git("clone", "-q", "--depth=1", origin.as_uri(), ".")
    result = bisect(project)
    assert (result.code, result.named) == (0, [commits[2]]), result.text
    assert project.git("rev-list", "--count", "HEAD") == "1"
    project.git("remote", "remove", "origin")
    project.git("rm", "-q", "evals/baselines/accepted.json")
    result = bisect(project)
    assert (result.code, "git fetch --unshallow" in result.stderr) == (3, True), result.text


def prompts(project, model, wordings, **sections):
    asking = Asking(project, model)
    commits = [asking.start(f"return json.loads(chat(text, prompt={one!r}))", 2, **sections) for one in wordings]
    accept(project, commits[0])
    return commits


@slow
def test_equal_requests_share_their_replies_and_the_change_of_the_request_is_told(project, model):
    commits = prompts(project, model, ["Label it."] * 4 + ["Label it. Be brief."] * 8)
    model.behaviour = lambda call: WRONG if "brief" in call.system else RIGHT
    result = bisect(project)
    assert (result.code, result.named) == (0, [commits[4]]), result.text
    assert re.search(r"How the requests changed\n.*Be brief", result.stdout)
    assert ({call.text for call in model.calls}, len(model.calls)) == ({"c0"}, 36)


@slow
@pytest.mark.parametrize(("before", "after"), [(0.85, 0.05), (1, 0.4), (0.6, 0.6)])
def test_noise_leads_to_no_wrong_commit(project, model, before, after):
    wordings = [f"Label it, {'briefly' * (at >= 3)} {at}." for at in range(7)]
    commits, dice = prompts(project, model, wordings, generation={"confirm_attempts": 0}), random.Random(1)
    model.behaviour = lambda call: RIGHT if dice.random() < (after if "brief" in call.system else before) else WRONG
    result = bisect(project, "--concurrency", "1")
    assert (result.code, result.named) == ((3, []) if before == after else (0, [commits[3]])), result.text


@slow
@pytest.mark.parametrize("outage", ["refusals", "nonsense"])
def test_an_outage_in_the_middle_names_no_commit(project, model, outage):
    prompts(project, model, [f"Label it, {'briefly' * (at >= 5)} {at}." for at in range(7)])

    def behaviour(call):
        if len(model.calls) > 20:
            return 401 if outage == "refusals" else WRONG
        return WRONG if "brief" in call.system else RIGHT

    model.behaviour = behaviour
    result = bisect(project)
    assert (result.code, result.named, "incomplete" in result.stderr) == (3, [], True), result.text


@slow
@pytest.mark.parametrize("kind", ["prompt", "own check", "closed", "known failure", "critical"])
def test_kinds_of_suites(project, model, kind):
    asking, case, sections = Asking(project, model), cases(1)[0], {}
    model.behaviour = lambda call: WRONG if "brief" in call.system + call.text else RIGHT
    if kind == "prompt":
        sections["app"] = {"prompt": {"file": "prompt.txt", "provider": "openai", "model": "gpt-4o-mini"}}
    elif kind == "own check":
        project.write("evals/own.py", "def check(given):\n    return True\n")
        case["checks"], sections["checks"] = ["own"], {"own": {"python": "own.py:check"}}
    elif kind == "closed":
        sections["suite"] = {"case_files": [{"path": str(project.scratch / "closed.jsonl"), "closed": True}]}
        (project.scratch / "closed.jsonl").write_text(json.dumps(case | {"input": "the plan"}))
    else:
        case |= {"known_failure": "not yet"} if kind == "known failure" else {"critical": True}
    project.suite([case | {"input": "the plan"}], **sections)
    commits = []
    for wording in ("Label it.", "Label this.", "Be brief.", "Be brief!"):
        asking.app(f"return json.loads(chat(text, prompt={wording!r}))")
        project.write("prompt.txt", wording + " {{ input }}")
        commits.append(project.commit())
    project.write("evals/own.py", f"def check(given):\n    return given.output == {RIGHT}\n")
    result = bisect(project)
    assert (result.code, result.named) == (0, [commits[2]]), result.text
    assert kind != "closed" or not re.search('the plan|"no"', result.text)


@slow
def test_a_retrieval_app_is_searched_on_its_fixtures(project):
    retrieval.set_up(project, names=["c0"])
    retrieval.write_app(project, "text = '14 days'")
    culprit = project.commit()
    project.commit()
    result = bisect(project)
    assert (result.code, result.named) == (0, [culprit]), result.text


@slow
@pytest.mark.parametrize("is_down", [False, True], ids=["judge", "judge is down"])
def test_a_judged_case(project, judged, model_server, is_down):
    commits = [judged({"c0": answer}).commit() for answer in ("sound", "sound too", "BAD", "BAD too")]
    model_server.judge = lambda answer: verdict(0 if "BAD" in answer else 2)
    model_server.key += "revoked" * is_down
    result = bisect(project)
    assert (result.code, result.named) == ((3, []) if is_down else (0, [commits[2]])), result.text


@slow
@pytest.mark.parametrize(
    ("kinds", "code", "named", "said"),
    [
        ("oo..xx", 0, 4, "was broken by"),
        ("oooxxx", 3, 3, "the migration broke it"),
        ("ooo", 3, None, "the newest commit"),
        ("o" * 29 + "x" * 37, 3, 29, "the migration broke it"),
    ],
    ids=["broken later", "broken by the migration", "not migrated", "more commits than are tried"],
)
def test_a_retired_model(project, model, kinds, code, named, said):
    asking = Asking(project, model)
    names = {"o": "old", ".": "new", "x": "worse"}
    commits = [asking.start(f"return json.loads(chat(text, model={names[kind]!r}))", 1) for kind in kinds]
    accept(project, commits[0])
    model.behaviour = lambda call: {"old": 404, "new": RIGHT, "worse": WRONG}[call.model]
    result = bisect(project)
    assert (result.code, result.named) == (code, [commits[named]] if named else []), result.text
    assert said in result.text


@slow
@pytest.mark.parametrize(
    ("shared", "own", "culprit"),
    [("x", "xx", None), ("x", "", None), ("", "xx", None), (".", ".xx", 1), ("x", "x.xx", 2)],
    ids=["fix dropped", "reset", "no shared commit", "broken on this line", "fixed and broken on this line"],
)
def test_a_good_commit_that_is_no_ancestor(project, shared, own, culprit):
    (fork,) = history(project, shared or "x")
    good = step(project, ".", "the fix")
    project.git("checkout", "-q", *(("-b", "forced", fork) if shared else ("--orphan", "forced")))
    commits = [step(project, kind, f"own {at}") for at, kind in enumerate(own)]
    result = bisect(project, "--good", good)
    assert (result.code, result.named) == ((0, [commits[culprit]]) if culprit else (3, [])), result.text
    assert culprit or ("no ancestor of HEAD" in result.stdout and f"{good[:12]}  the fix" in result.stdout)


ASKS = {
    "app:answer": (
        "app.py",
        """
        import json, openai
        def answer(text):
            messages = [{"role": "system", "content": "PROMPT"}, {"role": "user", "content": text}]
            reply = openai.OpenAI().chat.completions.create(model="MODEL", messages=messages)
            return json.loads(reply.choices[0].message.content)
        """,
    ),
    "app.mjs:answer": (
        "app.mjs",
        """
        export async function answer(text) {
          const messages = [{ role: "system", content: "PROMPT" }, { role: "user", content: text }];
          const reply = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
            method: "POST",
            headers: { authorization: `Bearer ${process.env.OPENAI_API_KEY}` },
            body: JSON.stringify({ model: "MODEL", messages }),
          });
          return JSON.parse((await reply.json()).choices[0].message.content);
        }
        """,
    ),
}


@slow
@pytest.mark.parametrize("app", ["app:answer", pytest.param("app.mjs:answer", marks=pytest.mark.component)])
def test_under_the_config_that_init_writes(project, model, app):
    def use(name, prompt):
        file, source = ASKS[app]
        project.write(file, source.replace("MODEL", name).replace("PROMPT", prompt))
        return project.commit()

    project.env |= model.env
    model.behaviour = lambda call: RIGHT
    use("old", "Label it.")
    (table := project.scratch / "examples.csv").write_text("id,input,label\nc0,c0,yes\nc1,c1,yes\n")
    assert (made := project.cli("init", "--app", app, "--csv", table)).code == 0, made.text
    project.commit()
    assert (accepted := project.cli("accept")).code == 0, accepted.text
    commits = [use("new", prompt) for prompt in ("Label it.", "Label this.", "Be brief.", "Be brief!")]
    model.behaviour = lambda call: 404 if call.model == "old" else WRONG if "brief" in call.system else RIGHT
    result = bisect(project)
    assert (result.code, result.named) == (0, [commits[2]]), result.text
    assert re.search(r"How the requests changed\n.*brief", result.stdout)
