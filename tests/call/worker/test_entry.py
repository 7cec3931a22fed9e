"""The forms of `app.python` that need no framework: generators, methods and named parameters."""

import re
import sys
import types

import pytest

from evalveto.call.worker.entry import entry_for
from evalveto.call.worker.errors import EntryError
from evalveto.call.worker.loading import load

RAW = {"report": {"include_raw_outputs": True}, "suite": {"default_checks": ["anything"]}}
RAW["checks"] = {"anything": {"type": "regex", "pattern": r"\w"}}


def attempts(project, entry, inputs, *arguments):
    cases = [{"id": f"c{at}", **(given if "turns" in given else {"input": given})} for at, given in enumerate(inputs)]
    project.suite(cases, app={"python": entry}, **RAW)
    result = project.run(*arguments)
    assert result.report, result.text
    return [result.attempt(case["id"]) for case in cases]


STREAMS = {
    "['We ', 'ship', '.']": "We ship.",
    "[b'We ', b'ship.']": "We ship.",
    "['We', 'We ship', 'We ship.']": "We ship.",
    "['We ship', 'We ship.']": "We ship.",
    "[{'type': 'status'}, {'token': 'We '}, {'token': 'ship.'}]": "We ship.",
    "[{'choices': [{'delta': {'content': 'Yes'}}]}, {'choices': []}]": "Yes",
    r"""['data: {"delta": "We "}\n\n', 'data: {"delta": "ship."}\n\n', 'data: [DONE]\n\n']""": "We ship.",
}
BROKEN = {
    "[]": "no text was found in the stream; yield the answer's text",
    "['a', {'rows': 3}]": "frame 2 of the stream",
    "(str(1 // n) for n in (1, 0))": "ZeroDivisionError",
    "iter(lambda: 'x' * 100_000, None)": "the stream is larger than the limit of 64 MB",
    "iter(lambda: 'x' * 20, None)": "or 500,000 pieces",
    "['x' * 100_000] * 90": "the answer is larger than the limit of 8 MB",
}


@pytest.mark.parametrize(
    "source",
    [
        "def answer(code):\n    yield from eval(code)",
        "async def answer(code):\n    for piece in eval(code):\n        yield piece",
    ],
    ids=["sync", "async"],
)
@pytest.mark.slow
def test_a_generators_pieces_are_joined(project, source):
    project.write("app.py", source)
    found = attempts(project, "app:answer", [*STREAMS, *BROKEN])
    assert [attempt["output"] for attempt in found[: len(STREAMS)]] == list(STREAMS.values())
    for attempt, words in zip(found[len(STREAMS) :], BROKEN.values(), strict=True):
        assert words in attempt["error"]


def test_an_object_fills_named_parameters_only_where_one_argument_would_not_do(project):
    source = """
        def two(question, language, history, tone="plain"):
            return [question, language, history, tone]
        def one(question, language="en", session=None):
            return [question, language, session]
    """
    project.write("app.py", source)
    given = {"language": "de", "question": "q"}
    filled, text, extra = attempts(project, "app:two", [given, "q", given | {"tome": 1}])
    assert filled["output"] == ["q", "de", [], "plain"]
    assert "needs `question`, `language`, so write the input as an object" in text["error"]
    assert "a key that app:two doesn't take" in extra["error"]
    assert attempts(project, "app:one", [given])[0]["output"] == [given, "en", None]


BOT = """
import os, pathlib, signal, time
class Bot:
    def __init__(self):
        self.heard = []
    def reply(self, text):
        time.sleep(0.02)
        if text == "crash" and not (mark := pathlib.Path(os.environ["MARK"])).exists():
            mark.touch()
            raise ConnectionError("HTTP 503")
        if text == "alone":
            signal.signal(signal.SIGALRM, print)
        self.heard.append(text)
        return " ".join(self.heard)
class Needy:
    def __init__(self, key): ...
    def reply(self, text): ...
def build():
    return Bot().reply
def session(text, session: str = ""):
    return session
bot = Bot()
"""


@pytest.mark.parametrize("second", ["crash", "alone"])
def test_each_attempt_has_its_own_instance_through_its_turns(project, second):
    project.write("app.py", BOT)
    project.env["MARK"] = str(project.scratch / "mark")
    talks = [{"turns": [{"input": text} for text in (f"t{at}", second, "end")]} for at in range(3)]
    found = attempts(project, "app:Bot.reply", [*talks, "single"])
    assert [attempt["output"] for attempt in found] == [*(f"t{at} {second} end" for at in range(3)), "single"]


def test_a_session_is_new_for_each_attempt_and_lasts_through_its_turns(project):
    project.write("app.py", BOT)
    talk, other = attempts(project, "app:session", [{"turns": [{"input": "a"}, {"input": "b"}]}, "a"])
    assert talk["earlier_turns"][0]["output"] == talk["output"] != other["output"]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("app:Bot", "it is a class; name one of its methods, such as app:Bot.reply"),
        ("app:bot", "such as app:bot.reply"),
        ("app:Needy.reply", "name the method of an instance"),
        ("app:build", "if it builds the agent, write app:build()"),
        ("app:Bot.replay", "did you mean `reply`?"),
    ],
)
def test_a_wrong_entry_point_is_told_the_right_form(monkeypatch, entry, words):
    monkeypatch.setitem(sys.modules, "app", module := types.ModuleType("app"))
    exec(BOT, vars(module))
    setup = {"entry": entry, "check": False}
    with pytest.raises((EntryError, ImportError), match=re.escape(words)):
        entry_for(load(setup), setup)


def test_a_factory_is_called_once(project):
    project.write("app.py", BOT)
    assert [it["output"] for it in attempts(project, "app:build()", ["a", "b"], "--concurrency", "1")] == ["a", "a b"]
