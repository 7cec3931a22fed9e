"""A noisy app that answers in prose through OpenAI's SDK, and the pairwise judge."""

import pytest

from tests.support import frameworks
from tests.support.prose import BLUNT, JUDGE, KIND, REWORDED, behaviour, questions

pytestmark = pytest.mark.component

APP = """
from openai import OpenAI

client = OpenAI({options})

def answer(text):
    messages = [{{"role": "system", "content": {prompt!r}}}, {{"role": "user", "content": text}}]
    return client.chat.completions.create(model="gpt-4o-mini", messages=messages).choices[0].message.content
"""


@pytest.mark.parametrize("inputs", [None, [], ["--input", "Do you ship to Alaska?"]], ids=["bare", "init", "one input"])
def test_a_rewording_passes_and_rudeness_is_blocked(user, model, inputs):
    def run(prompt):
        user.project.write("app.py", APP.format(options="", prompt=prompt))
        return user.project.run("--baseline", "HEAD", "--python", frameworks.python())

    model.behaviour = behaviour()
    if inputs is None:
        user.project.suite(questions(), judge=JUDGE)
    user.write({"app.py": APP.format(options="", prompt=KIND)})
    if inputs is not None:
        assert "The app's model also judges" in user.set_up("--app", "app:answer", *inputs).stdout
    assert (run(REWORDED).code, run(BLUNT).rules) == (0, ["pairwise"])


def test_init_names_no_judge_where_the_app_has_an_address_of_its_own(user, model):
    model.behaviour = behaviour()
    user.write({"app.py": APP.format(options=f"base_url='{model.origin}/v1'", prompt=KIND)})
    assert "No check sees whether prose got worse" in user.set_up("--app", "app:answer").stdout
    assert "\njudge:" not in (user.project.path / "evals/config.yaml").read_text()
