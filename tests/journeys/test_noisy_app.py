"""The verdict on a noisy app that uses a real SDK, with no settings and with what `init` writes."""

from contextlib import closing

import pytest

from tests.support.project import Project
from tests.support.providers import Model
from tests.support.tickets import cases

pytestmark = pytest.mark.slow

SIZE = 60
BEFORE = "Label it."
APP = """
import json
from openai import AsyncOpenAI

client = AsyncOpenAI(max_retries=0)

async def answer(text):
    messages = [{{"role": "system", "content": {prompt!r}}}, {{"role": "user", "content": text}}]
    reply = await client.chat.completions.create(model="stand-in", messages=messages)
    return json.loads(reply.choices[0].message.content)
"""


def usual(text):
    """Most cases are steady, some waver, and some never pass."""
    number = int(text[1:])
    return 1.0 if number < 42 else 0.7 if number < 54 else 0.0


@pytest.fixture(scope="module", params=["bare", "init"])
def gate(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp(request.param))
    with closing(Model(lambda call: usual(call.text))) as model:
        project.env |= model.env
        project.write("app.py", APP.format(prompt=BEFORE))
        if request.param == "bare":
            project.suite(cases(SIZE))
        else:
            table = project.scratch / "examples.csv"
            table.write_text("id,input,label\n" + "".join(f"c{at},c{at},yes\n" for at in range(SIZE)))
            made = project.cli("init", "--app", "app:answer", "--csv", table)
            assert made.code == 0, made.text
        project.commit()

        def run(after, before=lambda text, nth: None):
            """Each says what the model does on its side, or None for the usual."""

            def behaviour(call):
                given = (before if call.system == BEFORE else after)(call.text, call.nth)
                return usual(call.text) if given is None else given

            model.behaviour = behaviour
            model.reset()
            project.write("app.py", APP.format(prompt="Give it a label."))
            result = project.run("--baseline", "HEAD", "--no-cache")
            result.calls = len(model.calls)
            return result

        yield run


def test_a_harmless_change_passes_though_single_calls_go_wrong(gate):
    mishaps = {("c0", 1): 400, ("c1", 1): "Sure! Here is the JSON", **{("c2", nth): 503 for nth in range(1, 8)}}

    def old_exception(text, nth):
        return 400 if text == "c3" else None

    result = gate(lambda text, nth: mishaps.get((text, nth)) or old_exception(text, nth), old_exception)
    assert (result.code, result.report["regressed"], result.report["declines"]) == (0, [], []), result.text
    assert [result.case(name)["candidate"]["status"] for name in ("c0", "c1", "c2")] == ["error", "error", "passed"]


def test_a_case_that_broke_blocks_though_the_baseline_raised_on_it_once(gate):
    result = gate(lambda text, nth: 0.0 if text == "c5" else None, lambda *call: 400 if call == ("c5", 1) else None)
    assert (result.code, result.rules, result.report["regressed"]) == (1, ["regressed_cases"], ["c5"]), result.text


def test_a_decline_with_no_single_culprit_blocks_and_says_so(gate):
    result = gate(lambda text, nth: 0.8 * usual(text))
    assert (result.code, "decline" in result.rules) == (1, True), result.text
    assert "a decline across cases" in result.stdout
    [decline] = result.report["declines"]
    assert decline["worse"] > 2 * decline["better"]
    assert result.report["noisy_tags"] == []


def test_a_providers_fault_that_lasts_is_incomplete(gate):
    result = gate(lambda text, nth: 503 if text == "c0" else None)
    assert (result.code, result.rules, result.report["regressed"]) == (3, ["provider"], []), result.text


@pytest.mark.parametrize("outage", [400, '{"label": "no"}'], ids=["errors", "a fallback answer"])
def test_an_outage_during_the_further_runs_clears_no_regression(gate, outage):
    def before(text, nth):
        return outage if nth > 1 else None

    result = gate(lambda text, nth: before(text, nth) or (0.0 if text == "c5" else None), before)
    assert (result.code, result.rules) == (3, ["baseline"]), result.text
