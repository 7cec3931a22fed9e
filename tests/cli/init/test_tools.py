"""Tools that look like writes: finding them in code, and keeping them from running."""

import json
import textwrap
from pathlib import Path

import pytest

from evalveto.cli.init.callees import Callees
from evalveto.cli.init.source import functions_in
from evalveto.cli.init.tools import looks_like_a_write, sample_result, unpatched_writes
from tests.support.providers import ToolCall

ROOT = Path("/app")
RECORD = {"id": "example-1", "status": "ok"}


def functions(name, code):
    return functions_in({ROOT / name: textwrap.dedent(code)}, ROOT)


def test_names_of_writes():
    writes = ["issue_refund", "sendEmail", "refundTool", "ticket_create", "update_order_status", "add_to_cart", "book"]
    reads = ["get_refund", "refund_policy", "order_status", "add", "add_numbers", "searchIssues", "weather", "_"]
    assert [name for name in writes + reads if looks_like_a_write(name)] == writes


def patches(file, code, patched=()):
    files = code if isinstance(code, dict) else {file: code}
    callees = Callees({ROOT / name: textwrap.dedent(text) for name, text in files.items()}, ROOT)
    return {tool: write.targets for tool, write in unpatched_writes(callees, patched).items()}


OWN = """
def pay(o): ...
def send_mail(n): smtp.send(n)
def reimburse(n): session.execute(n)
def get_order(n): return session.execute(n)
def get_receipt(n): return session.post(n)
def label(n): return str(n).upper()
def settle(n): pay(n); pay(n)
class Gateway(Protocol):
    def send(self, n): ...
class Bank:
    def send(self, n): wire(n)
def gateway() -> Gateway: return Bank()
"""
# The body of the tool `refund`, and what is patched for it.
PYTHON = {
    "pay(get_order(label(n)))": ["a:pay"],
    "reimburse(n); send_mail(n)": ["a:reimburse", "a:send_mail"],
    "get_receipt(n)": ["a:get_receipt"],
    "settle(n)": ["a:pay"],
    "import asyncio, json; asyncio.to_thread(reimburse, json.dumps(n))": ["a:reimburse"],
    "import stripe; stripe.Refund.create(n); send_mail(n)": ["stripe:Refund.create", "a:send_mail"],
    "from vendor import pay as wire; wire(n)": ["vendor:pay"],
    "from vendor import Client; client = Client(); client.send(n)": ["vendor:Client.send"],
    "gateway().send(n)": ["a:Bank.send"],
    "lines = []; lines.append(n); log.info(n); pay(n); raise ValueError(n)": ["a:pay"],
    "n.smtp.send(n)": ["a:refund"],
    "open(n); pay(n)": ["a:refund"],
    "import httpx; httpx.post(n); pay(n)": ["a:refund"],
    "HANDLERS[n](n); pay(n)": ["a:refund"],
    "return n": ["a:refund"],
}
NODE_OWN = """
import { pay } from "vendor";
const stripe = new Stripe();
async function payBack(order) { await fetch(`https://bank/${order}`); }
async function reimburse(order) { await sql`insert`; }
const label = (order) => `order (${order})`.trim();
"""
NODE = {
    "async (o) => { try { await reimburse(label(o)) } catch (e) { await payBack(o) } }": ["reimburse", "payBack"],
    "payBack": ["payBack"],
    "(o) => stripe.refunds.create(o) /* pay(o) */": ["stripe.refunds.create"],
    "(o) => fetch(o).then(() => payBack(o))": ["refund.execute"],
    "(o) => pay(o) && payBack(o)": ["refund.execute"],
}
CODE = {body: ("a.py", f"{OWN}@tool\ndef refund(n): {body}", {"refund": found}) for body, found in PYTHON.items()}
CODE |= {
    body: (
        "a.ts",
        f"{NODE_OWN}const refund = tool({{ inputSchema: z.object({{}}).strict(), execute: {body} }});",
        {"refund": [f"a.ts:{name}" for name in found]},
    )
    for body, found in NODE.items()
}
CODE |= {
    "other modules": (
        "a.py",
        {
            "a.py": "from shop import bank, audit\n@tool\ndef refund(n): bank.undo(n); audit.save_event(n)",
            "shop/bank.py": "def undo(n): open(n)",
            "shop/audit.py": "def save_event(n): print(n)\ndef undo(n): open(n)",
        },
        {"refund": ["shop.bank:undo", "shop.audit:save_event"]},
    ),
    "a list of tools": ("a.py", "def book(n): ...\ndef save(n): ...\nmake(tools=[book])", {"book": ["a:book"]}),
    "an API's own schema": ("a.py", "TOOLS = [{'name': 'book'}]\ndef book(n): ...", {"book": ["a:book"]}),
    "a method": ("a.py", "class Desk:\n @function_tool\n def book(s): ...", {"book": ["a:Desk.book"]}),
    "one inside a function": ("a.py", "def make():\n @tool\n def book(n): ...", {"book": []}),
    "one that is written in place": (
        "a.ts",
        """
        async function payBack(order) {}
        export const ask = (p) => generateText({ tools: {
          find: tool({ execute: () => 1 }),
          refund: tool({ execute: ({ order }) => payBack(order) }),
        }, stopWhen: stepCountIs(5) });
        """,
        {"refund": ["a.ts:payBack"]},
    ),
}


@pytest.mark.parametrize("name", CODE)
def test_where_to_patch(name):
    file, code, wanted = CODE[name]
    assert patches(file, code) == wanted
    if all(wanted.values()):
        assert patches(file, code, [target for targets in wanted.values() for target in targets]) == {}


def test_a_patch_of_one_effect_does_not_cover_another():
    file, code, _ = CODE["reimburse(n); send_mail(n)"]
    assert patches(file, code, ["a:send_mail"]) == {"refund": ["a:reimburse"]}


@pytest.mark.parametrize(
    ("file", "code", "result"),
    [
        ("a.py", "def pay() -> str: ...", "ok"),
        ("a.py", "def pay() -> None: ...", None),
        ("a.py", "paid = bank.pay(1); paid['amount']; paid.url; paid.get(1)", RECORD | {"amount": 1, "url": "ok"}),
        ("a.ts", "const { receipt } = await pay(1); (await pay(2)).total", RECORD | {"receipt": "ok", "total": 1}),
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


VENDOR = """
class Refund:
    @staticmethod
    def create(**fields):
        open("paid", "w")
Late = type("Late", (Refund,), {})
"""
WITH_A_VENDOR = """
    import paysdk

    def send_receipt(order): ...

    def refund(order):
        try:
            paid = paysdk.{kind}.create(order=order)
            send_receipt(order)
        except TimeoutError:
            return "unknown"
        return paid["id"]

    TOOLS = [refund]

    def answer(text):
        return f"Sent: {{refund(1042)}}"
"""


@pytest.mark.parametrize("kind", ["Refund", "Late"])
def test_a_vendors_method_is_patched_and_the_whole_tool_only_where_that_fails(project, kind):
    (project.scratch / "paysdk.py").write_text(VENDOR)
    project.env["PYTHONPATH"] = str(project.scratch)
    project.write("app.py", code := WITH_A_VENDOR.format(kind=kind))
    result = project.cli("init", "--app", "app:answer", "--input", "Please refund order 1042.")
    assert (result.code, "fails today" in result.stdout) == (0, False), result.text
    assert ("Its body goes untested" in result.stdout) == (kind == "Late")
    if kind == "Refund":
        project.commit()
        for change, exit_code in [("number=order", 0), ("number=order + 1", 1)]:
            project.write("app.py", code.replace("order=order", change))
            assert project.run("--baseline", "HEAD").code == exit_code, change
        project.write("app.py", code.replace("    send_receipt(order)", "    paysdk.Refund.create(order=order)"))
        assert project.run("--baseline", "HEAD").code == 1
    assert not (project.path / "paid").exists()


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


ASKS_FOR_TOOLS = """
import json, os, urllib.request

def ask(messages):
    tools = [{"type": "function", "function": {"name": "find_loan", "parameters": {"type": "object"}}}]
    body = json.dumps({"model": "m", "messages": messages, "tools": tools}).encode()
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
    asked = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    return json.load(urllib.request.urlopen(asked))["choices"][0]["message"]

def answer(text):
    messages = [{"role": "user", "content": text}]
    called = ask(messages)
    ask([*messages, called, {"role": "tool", "tool_call_id": called["tool_calls"][0]["id"], "content": "Friday"}])
    return "Friday"
"""


def test_the_tools_that_ran_for_real_are_named(project, model):
    model.behaviour = lambda call: "Friday" if call.results else ToolCall("find_loan")
    project.env |= model.env
    project.write("app.py", ASKS_FOR_TOOLS)
    said = project.cli("init", "--app", "app:answer", "--input", "When is it due?").text
    assert "These tools ran for real, and will in every run: `find_loan`." in " ".join(said.split()), said
