"""What drafted cases expect."""

import pytest

from evalveto.cli.init.steady import steady_calls, steady_counts, steady_fields, steady_figure
from evalveto.formats.agent import TOOL_CALL, Step


@pytest.mark.parametrize(
    ("texts", "figure"),
    [
        (["Within 45 days.", "1. You have 45 days [2], or 60."], "45"),
        (["It costs $4.95.", "Only $4.95!"], "4.95"),
        (["Within 45 days.", "Within 60 days, not 45."], None),
        (["Your 250 is on its way."] * 2, None),
        (["Call 555-0142 at 9:30 on 2027-03-05, PIN 4711."] * 2, None),
        (["Call (415) 555 0142, or +1 415 555 0142."] * 2, None),
        (["It takes 3-5 days."] * 2, None),
    ],
)
def test_a_figure(texts, figure):
    assert steady_figure(texts, "Where is my 250?") == figure


def test_fields_are_decisions_or_come_from_the_input():
    answer = {"ticketCategory": "billing", "order": 1042, "name": "Quenby", "echo": "Refund order 1042", "id": 1}
    found = steady_fields([answer, answer | {"id": 2}], list(answer), "Refund order 1042")
    assert found == {"ticketCategory": "billing", "order": 1042}


def test_calls_are_those_of_every_attempt():
    find = Step(kind=TOOL_CALL, name="find", arguments={"order": "A17", "words": "where", "account": 99})
    other = Step(kind=TOOL_CALL, name="search", arguments={})
    attempts, given = [[other, find], [find, find]], "Say where order A17 is"
    assert steady_calls(attempts, given) == [{"name": "find", "arguments": {"order": "A17"}}]
    assert steady_counts(attempts, ["find", "refund"]) == {"refund": 0}


APPS = {
    "a classifier": (
        "def answer(text): return 'billing' if 'charged' in text else 'other'",
        "charged",
        "paid",
        "problem",
    ),
    "a generator": (
        "def answer(text, history=()):\n yield 'Heard '\n yield str(history[:9])",
        "[:9]",
        "[:0]",
        "remembers",
    ),
    "a method that answers in a field": (
        "class Bot:\n said = 'Hi '\n def ask(self, text):\n  self.said += text\n  return {'reply': self.said}",
        "+=",
        "=",
        "remembers",
    ),
}


@pytest.mark.parametrize("name", APPS)
def test_the_drafted_cases_notice_a_fault(project, name):
    code, old, new, case = APPS[name]
    project.write("src/app.py", code)
    drafted = project.cli("init", "--app", "./src/app.py:" + ("Bot.ask" if "Bot" in code else "answer"))
    assert drafted.code == 0, drafted.text
    project.commit()
    project.write("src/app.py", code.replace(old, new))
    report = project.run("--baseline", "HEAD").report
    assert (report["regressed"], report["baseline"]["metrics"]["overall_pass_rate"]) == ([case], 1)
