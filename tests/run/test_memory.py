"""An app with a cache of its own, under the bare config and on the real SDK."""

import pytest

from tests.support.tickets import cases

pytestmark = pytest.mark.slow

APP = """
import functools, json, os, pathlib, openai
with open({starts!r}, "a") as starts:
    starts.write("x")
client = openai.OpenAI(max_retries=0)

def ask(text):
    messages = [{{"role": "system", "content": {prompt!r}}}, {{"role": "user", "content": text}}]
    return client.chat.completions.create(model="m", messages=messages).choices[0].message.content

def on_disk(text):
    file = pathlib.Path(".llm_cache", text)
    if os.environ.get("NO_LLM_CACHE"):
        return ask(text)
    if not file.exists():
        file.parent.mkdir(exist_ok=True)
        file.write_text(ask(text))
    return file.read_text()

in_memory = functools.cache(ask)

def answer(text):
    return {returns}
"""
OLD, NEW = "Be short.", "Be brief."
ON_DISK = "json.loads(on_disk(text))"


def write_app(project, prompt=OLD, returns=ON_DISK):
    project.write("app.py", APP.format(starts=str(project.scratch / "starts"), prompt=prompt, returns=returns))


def start(project, model, slips, size=4, returns=ON_DISK):
    """The model is wrong only the first time that it gets one of `slips`, each a prompt and an input."""
    slips = set(slips)

    def behaviour(call):
        is_slip = (call.system, call.text) in slips
        slips.discard((call.system, call.text))
        return '{"label": "no"}' if is_slip else '{"label": "yes"}'

    model.behaviour = behaviour
    project.env |= model.env
    project.write(".gitignore", ".llm_cache\nreports\n__pycache__\n")
    project.suite(cases(size))
    write_app(project, returns=returns)
    project.commit()


def run(project):
    return project.run("--baseline", "HEAD", "--no-cache")


def test_a_remembered_slip_is_neither_a_regression_nor_a_pass(project, model):
    start(project, model, [(NEW, "c1")])
    write_app(project, NEW)
    for calls in (8, 12):  # the second time, the working tree's cache is full from the start
        result = run(project)
        assert (result.code, result.report["regressed"], len(model.calls)) == (3, [], calls), result.text
        [reason] = result.report["reasons"]
        assert (reason["rule"], reason["cases"]) == ("remembered", ["c1"])
        assert "a cache of its own" in reason["detail"]
        assert "`app.env`" in reason["detail"]
    project.env["NO_LLM_CACHE"] = "1"
    assert run(project).code == 0


@pytest.mark.parametrize(
    ("slips", "prompt"),
    [([(OLD, "c1")], OLD), ([(OLD, "c1"), (OLD, "c2"), (NEW, "c2")], NEW)],
    ids=["it reaches no case", "no case got worse"],
)
def test_a_harmless_change_passes(project, model, slips, prompt):
    start(project, model, slips)
    write_app(project, prompt, f"{ON_DISK}  # a comment")
    result = run(project)
    assert result.code == 0, result.text


@pytest.mark.parametrize(
    "returns",
    [f"{ON_DISK} | ({{'label': 'no'}} if text == 'c1' else {{}})", f"1 / 0 if text == 'c1' else {ON_DISK}"],
    ids=["on the same reply", "before the model"],
)
def test_a_bug_in_the_code_blocks(project, model, returns):
    start(project, model, [])
    write_app(project, returns=returns)
    result = run(project)
    assert (result.code, result.report["regressed"]) == (1, ["c1"]), result.text


def test_a_change_that_adds_the_cache_is_not_blamed_for_a_slip_of_both_sides(project, model):
    start(project, model, [(OLD, "c1"), (NEW, "c1")], returns="json.loads(ask(text))")
    write_app(project, NEW)
    result = run(project)
    assert (result.code, result.report["regressed"]) == (3, []), result.text


def test_a_cache_in_memory_costs_no_process_for_each_further_run(project, model):
    returns = "json.loads(in_memory(text))"
    start(project, model, [(NEW if at % 2 else OLD, f"c{at}") for at in range(20)], size=60, returns=returns)
    write_app(project, NEW, returns)
    result = run(project)
    assert (result.code, result.report["regressed"]) == (0, []), result.text
    further_runs = len(model.calls) - 2 * 60
    assert 10 * len((project.scratch / "starts").read_text()) < further_runs


def test_app_env_turns_the_cache_off_once_both_versions_have_it(project, model):
    start(project, model, [(NEW, "c1")])
    project.suite(cases(4), app={"python": "app:answer", "env": {"NO_LLM_CACHE": "1"}})
    project.commit()
    write_app(project, NEW)
    result = run(project)
    assert (result.code, result.report["flaky"]) == (0, ["c1"]), result.text


def test_a_bug_blocks_beside_a_remembered_slip(project, model):
    start(project, model, [(NEW, "c1")])
    write_app(project, NEW, f"1 / 0 if text == 'c2' else {ON_DISK}")
    result = run(project)
    assert (result.code, result.report["regressed"], result.report["uncompared"]) == (1, ["c2"], ["c1"]), result.text
