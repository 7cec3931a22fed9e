"""Tools that look like writes: finding them in code, and keeping them from running."""

import json
import textwrap
from pathlib import Path

import pytest

from evalveto.cli.init.source import functions_in
from evalveto.cli.init.tools import looks_like_a_write, sample_result, unpatched_writes

ROOT = Path("/app")


def functions(name, code):
    return functions_in({ROOT / name: textwrap.dedent(code)}, ROOT)


def test_names_of_writes():
    writes = ["issue_refund", "sendEmail", "refundTool", "ticket_create", "update_order_status", "add_to_cart", "book"]
    reads = ["get_refund", "refund_policy", "order_status", "add", "add_numbers", "searchIssues", "weather", "_"]
    assert [name for name in writes + reads if looks_like_a_write(name)] == writes


CODE = {
    "the innermost function": (
        "a.py",
        "@tool\ndef issue_refund(n): pay(get_order(n))\ndef pay(o): ...\ndef get_order(n): ...",
        {"issue_refund": "a:pay"},
    ),
    "the tool, if it has two effects": (
        "a.py",
        "@agent.tool(retries=1)\ndef cancel(n): pay(n); send_mail(n)\ndef pay(o): ...\ndef send_mail(n): ...",
        {"cancel": "a:cancel"},
    ),
    "the tool, if it has an effect of its own": (
        "a.py",
        "@tool\ndef refund(n): stripe.Refund.create(n); send_mail(n)\ndef send_mail(n): smtp.send(n)",
        {"refund": "a:refund"},
    ),
    "a list of tools": ("a.py", "def book(n): ...\ndef save(n): ...\nmake(tools=[book])", {"book": "a:book"}),
    "an API's own schema": ("a.py", "TOOLS = [{'name': 'book'}]\ndef book(n): ...", {"book": "a:book"}),
    "a method": (
        "a.py",
        "class Desk:\n @function_tool\n def close_ticket(s): ...",
        {"close_ticket": "a:Desk.close_ticket"},
    ),
    "one inside a function": ("a.py", "def make():\n @tool\n def book(n): ...", {"book": None}),
    "a tool of the AI SDK": (
        "a.ts",
        "const refund = tool({ execute: (o) => fetch(o) });",
        {"refund": "a.ts:refund.execute"},
    ),
    "one that is written in place": (
        "a.ts",
        """
        async function payBack(order) {}
        export const ask = (p) => generateText({ tools: {
          find: tool({ execute: () => 1 }),
          refund: tool({ execute: ({ order }) => payBack(order) }),
        } });
        """,
        {"refund": "a.ts:payBack"},
    ),
}


@pytest.mark.parametrize("name", CODE)
def test_where_to_patch(name):
    file, code, wanted = CODE[name]
    found = functions(file, code)
    assert unpatched_writes(found, []) == wanted
    if all(wanted.values()):
        assert unpatched_writes(found, list(wanted.values())) == {}


def test_a_patch_of_one_effect_does_not_cover_another():
    file, code, wanted = CODE["the tool, if it has two effects"]
    assert unpatched_writes(functions(file, code), ["a:pay"]) == wanted
    assert unpatched_writes(functions(file, code), ["a:pay", "a:send_mail"]) == {}


@pytest.mark.parametrize(
    ("file", "code", "result"),
    [
        ("a.py", "def pay() -> str: ...", "ok"),
        ("a.py", "def pay() -> None: ...", None),
        ("a.py", "def pay(): return {'id': 1, 'receipt': 2}", {"id": "example-1", "receipt": "ok"}),
        (
            "a.py",
            "class A:\n id: int\nclass B(A):\n state: Literal['sent']\n next: B | None\ndef pay() -> Optional[B]: ...",
            {"id": 1, "state": "sent", "next": None},
        ),
        ("a.py", "class State(Enum):\n SENT = 'sent'\ndef pay() -> State: ...", "sent"),
        ("a.ts", "async function pay(order: number): Promise<boolean> {}", True),
    ],
)
def test_a_result_of_the_declared_type(file, code, result):
    assert sample_result("a:pay", functions(file, code), {ROOT / file: code}) == result


AGENT = """
    from pathlib import Path

    def pay_back(order, idempotencyKey=None):
        Path("paid").touch()

    def refund(order):
        try:
            return pay_back(order, {key})["receipt"]
        except TimeoutError:
            return pay_back(order, {key})["receipt"]

    TOOLS = [refund]

    def answer(text):
        return "Sent: " + refund(7) if "refund" in text else "Hello"
"""
PATCH = ("--app", "app:answer", "--patch", "pay=app.py:pay_back", "--returns", 'pay={"receipt": "R"}')


def cases(project):
    lines = (project.path / "evals/cases/starter.jsonl").read_text().splitlines()
    return {case["id"]: case for case in map(json.loads, lines)}


def test_a_write_runs_only_when_the_user_says_so(project):
    project.write("app.py", AGENT.format(key=None))
    patched = project.cli("init", "--app", "app:answer", "--suite", "other")
    assert (patched.code, "`app.patch` keeps `pay_back` from running" in patched.stdout) == (0, True), patched.text
    assert project.run("--suite", "other").code == 0
    stopped = project.cli("init", "--command", "python app.py")
    assert (stopped.code, "can be patched" in stopped.stderr) == (2, True)
    assert not (project.path / "paid").exists()
    assert "its tools really run." in project.cli("init", "--app", "app:answer", "--real-tools").stderr
    assert (project.path / "paid").exists()


def test_a_double_write_of_today_is_told_and_does_not_block(project):
    project.write("app.py", AGENT.format(key=None))
    assert "writes a second time" in project.cli("init", *PATCH).stdout
    result = project.run()
    assert (result.code, list(result.failures("pay_times_out"))) == (0, ["verifier_contract"]), result.text
    assert not (project.path / "paid").exists()


def test_a_retry_with_its_key_passes_and_one_without_is_blocked(project):
    project.write("app.py", AGENT.format(key="'first'"))
    assert project.cli("init", *PATCH).code == 0
    assert "quarantine" not in cases(project)["pay_times_out"]
    assert "0 warnings" in project.cli("validate").stdout
    project.commit()
    project.write("app.py", AGENT.format(key=None))
    assert project.run("--baseline", "HEAD").report["regressed"] == ["pay_times_out"]


def test_the_rows_of_a_table_are_scripted_too(project):
    project.write("app.py", AGENT.format(key=None))
    project.write("examples.csv", "Question,Expected answer\nrefund it,Sent: R\nhi,Hello\n")
    assert project.cli("init", *PATCH, "--csv", "examples.csv").code == 0
    assert project.run().code == 0
    assert not (project.path / "paid").exists()


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (("--app", "app:answer", "--patch", "app:pay_back"), "NAME=MODULE:FUNCTION"),
        (("--app", "app:answer", "--patch", "pay=app:pay_bak", "--real-tools"), "did you mean `pay_back`"),
        (("--app", "app:answer", "--returns", "pay=1"), "needs a --patch"),
        (("--command", "python app.py", "--patch", "pay=app:pay_back"), "only for a `python` or `node` app"),
    ],
)
def test_a_patch_that_cannot_work_calls_and_writes_nothing(project, args, said):
    project.write("app.py", AGENT.format(key=None))
    result = project.cli("init", *args)
    assert (result.code, said in result.stderr) == (2, True), result.text
    assert not {"paid", "evals"} & {path.name for path in project.path.iterdir()}
