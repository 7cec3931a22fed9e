"""An app that catches the model's HTTP 400 and answers all the same, under checks that its fallback meets."""

import pytest

from tests.support.asking import Asking
from tests.support.frameworks import OFFLINE
from tests.support.providers import Reply

SDK = """
import openai

client = openai.OpenAI()

def answer(text):
    try:
        reply = client.chat.completions.create(model="m", messages=[{{"role": "user", "content": text}}], {})
        return reply.choices[0].message.content
    except openai.BadRequestError:
        return "Sorry, I can't help with that."
"""
BANS = {"suite": {"default_checks": ["forbidden_text"]}, "checks": {"forbidden_text": {"fragments": ["oops"]}}}


def rejected(message, code=None):
    return Reply(400, {"error": {"message": message, "type": "invalid_request_error", "code": code}})


def catching(asks):
    return f"try:\n    return {asks}\nexcept OSError as error:\n    error.read()\n    return 'Sorry.'"


@pytest.fixture
def team(project, model):
    asking = Asking(project, model)
    asking.app(catching("chat(text)"))
    project.suite([{"id": f"c{at}", "input": f"c{at}", "critical": not at} for at in range(5)], **BANS)
    project.commit()
    return asking


@pytest.mark.slow
@pytest.mark.parametrize("made_by", ["hand", "init"])
def test_a_change_whose_requests_are_rejected_is_blocked(project, model, made_by):
    def behaviour(call):
        if "top_p" in call.request.json:
            return rejected("Unsupported parameter: 'top_p'", "unsupported_parameter")
        return call.random.choice(["Gladly.", "Of course."]) if call.text.strip() else rejected("It is empty")

    model.behaviour = behaviour
    project.env |= model.env | OFFLINE
    project.write("app.py", SDK.format(""))
    if made_by == "init":
        assert project.cli("init", "--app", "app:answer").code == 0
    else:
        project.suite([{"id": f"c{at}", "input": "Help" * at} for at in range(3)], **BANS)
    project.commit()
    project.write("app.py", SDK.format("seed=1"))
    harmless = project.run("--baseline", "HEAD")
    assert (harmless.code, harmless.report["candidate"]["metrics"]["errors"]) == (0, 0), harmless.text
    project.write("app.py", SDK.format("top_p=0.5"))
    result = project.run("--baseline", "HEAD")
    assert (result.code, len(result.report["regressed"]) >= 2, "HTTP 400" in result.text) == (1, True, True), (
        result.text
    )


def test_a_rejected_last_step_is_seen(team, model):
    model.behaviour = lambda call: rejected("Too long") if (call.system, call.text) == ("Sum up.", "c2") else call.text
    result = team.run(body=catching("chat(chat(text), 'Sum up.')"))
    assert (result.code, result.report["regressed"]) == (1, ["c2"]), result.text


def test_a_later_request_does_not_hide_a_rejected_one(team, project, model):
    app = "try:\n    said = chat(text, {!r})\nexcept OSError:\n    said = 'Sorry.'\nchat(text, 'Title.')\nreturn said"
    model.behaviour = lambda call: rejected("Unsupported") if call.system == "New." else "Fine."
    team.app(app.format("Old."))
    project.commit()
    result = team.run(body=app.format("New."))
    assert (result.code, len(result.report["regressed"])) == (1, 5), result.text


def test_a_spare_model_is_no_fallback_and_nor_is_a_change_that_mends_the_requests(team, project, model):
    model.behaviour = lambda call: rejected("Unsupported") if call.system == "Broken." else "Fine."
    spare = team.run(
        body="try:\n    return chat(text, 'Broken.')\nexcept OSError:\n    return chat(text, model='spare')"
    )
    assert spare.code == 0, spare.text
    team.app(catching("chat(text, 'Broken.')"))
    project.commit()
    assert (mended := team.run(body=catching("chat(text)"))).code == 0, mended.text


def test_a_model_that_rejects_everything_is_no_pass(team, project, model):
    model.behaviour = lambda call: rejected("The model has been decommissioned", "model_decommissioned")
    assert team.run().code == 3
    assert project.run("--no-baseline").code != 0
    assert team.run("--case", "c1", "--case", "c2", "--case", "c3").code == 0


FALLBACKS = {
    "on both sides": lambda call: call.text == "c0" and rejected("It is empty"),
    "once": lambda call: (call.system, call.text, call.nth) == ("New.", "c0", 1) and rejected("Bad tool call"),
    "by a filter": lambda call: call.system == "New." and rejected("It was filtered", "content_filter"),
    "each for its own reason": lambda call: rejected(f"{call.text} is too long"),
    "before the change": lambda call: call.system != "New." and call.text == "c0" and rejected("Too long"),
}


@pytest.mark.parametrize("how", FALLBACKS)
def test_a_fallback_for_an_input_that_is_rejected_stands(team, model, how):
    model.behaviour = lambda call: FALLBACKS[how](call) or "Fine."
    result = team.run(body=catching("chat(text, 'New.')"))
    assert (result.code, result.report["candidate"]["metrics"]["passed"]) == (0, 5), result.text
