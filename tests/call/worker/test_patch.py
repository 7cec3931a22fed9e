"""`app.patch`: the script and the ledger stand at the real function, which never runs."""

import pytest

from tests.support.guarded import guard_of, loosening

BACKEND = """
import dataclasses, functools, os

class GatewayTimeout(Exception):
    def __init__(self, host, seconds): ...
class Declined(Exception): ...

@dataclasses.dataclass
class Receipt:
    id: str

def real():
    open(os.environ["REAL"], "a").write("ran")

def counted(function):
    return functools.wraps(function)(lambda *arguments, **named: function(*arguments, **named))

@counted
def refund(order, /, amount=5, *, connection=None, **more):
    "Pays back."
    real()

TOOLS = {"refund": refund}

async def later(order) -> "Receipt | None":
    real()

class Mixin:
    def pay(self, order):
        real()

class Client:
    def pay(self, order):
        real()
    @staticmethod
    def fixed(order):
        real()

try:
    refund("at import")
except Exception:
    pass

if __name__ == "__main__":
    print(refund(os.sys.argv[1]).id)
"""
APP = """
import asyncio, multiprocessing, os, queue, runpy, subprocess, sys, threading, time
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing.pool import ThreadPool
from shop import backend
from shop.backend import refund as pay_back, later, Client, Receipt

POOL, JOBS = ThreadPoolExecutor(2), queue.Queue()
def serve():
    while True:
        order, done = JOBS.get()
        try:
            done.set_result(pay_back(order))
        except Exception as error:
            done.set_exception(error)
threading.Thread(target=serve, daemon=True).start()

class Heir(Client):
    def pay(self, order):
        backend.real()
    @staticmethod
    def fixed(order):
        backend.real()
class Mixed(backend.Mixin, Client): ...
class Loud(Client):
    def pay(self, order):
        return super().pay(order.lower())
class Stranger:
    def pay(self, order):
        return pay_back(order)

def after(start, order):
    start(lambda: time.sleep(0.1) or pay_back(order))
    return {"id": order}

def queued(order):
    JOBS.put((order, done := Future()))
    return done.result()
def threaded(order):
    (thread := threading.Thread(target=lambda: found.append(pay_back(order)))), (found := [])
    thread.start(), thread.join()
    return found[0]
async def gathered(order):
    return (await asyncio.gather(asyncio.to_thread(pay_back, order), asyncio.sleep(0)))[0]
def child(method, order):
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        return pool.submit(pay_back, order).result()
def run(*words):
    env = {"REAL": os.environ["REAL"]}
    return {"id": subprocess.check_output([sys.executable, *words], text=True, env=env).strip()}
def caught(kind, order):
    try:
        pay_back(order)
    except kind:
        return {"id": order}

def answer(given):
    time.sleep(0.05)
    value = eval(given["code"], globals() | {"order": given["order"]})
    return {"id": value["id"] if isinstance(value, dict) else value.id}
"""
PATCH = {
    "refund": "shop:refund",
    "later": "shop.backend:later",
    "pay": "shop.backend:Client.pay",
    "fixed": "shop:backend.Client.fixed",
}
# Each way, with the tool that it reaches and the arguments beside `order`.
WAYS = {
    "pay_back(order)": ("refund", {"amount": 5, "connection": None}),
    "backend.TOOLS['refund'](order, 7, connection=object(), note='n')": ("refund", {"amount": 7, "note": "n"}),
    "Client().pay(order)": ("pay", {}),
    "Client.fixed(order)": ("fixed", {}),
    "Heir().pay(order)": ("pay", {}),
    "Heir.fixed(order)": ("fixed", {}),
    "Mixed().pay(order)": ("pay", {}),
    "Loud().pay(order.upper())": ("pay", {}),
    "Receipt(**vars(asyncio.run(later(order))))": ("later", {}),
}
USUAL = WAYS["pay_back(order)"]
WAYS |= dict.fromkeys(
    [
        "threaded(order)",
        "Stranger().pay(order)",
        "after(POOL.submit, order)",
        "after(lambda work: threading.Timer(0.05, work).start(), order)",
        "POOL.submit(pay_back, order).result()",
        "list(POOL.map(pay_back, [order]))[0]",
        "ThreadPool(1).apply(pay_back, [order])",
        "asyncio.run(gathered(order))",
    ],
    USUAL,
)
UNFOLLOWED = [
    "queued(order)",
    "queued(order) ",
    "child('fork', order)",
    "child('spawn', order)",
    "run('shop/backend.py', order)",
]


@pytest.fixture
def shop(project):
    project.write("shop/__init__.py", "from .backend import *\n")
    project.write("shop/backend.py", BACKEND)
    project.write("app.py", APP)
    project.env["REAL"] = str(real := project.scratch / "real")
    yield project
    assert not real.exists()


def case(order, code, tool="refund", **script):
    tools = {tool: script or {"result": {"id": order}}}
    return {"id": order, "input": {"code": code, "order": order}, "tools": tools, "expected": {"id": order}}


def run(project, cases, *arguments, patch=PATCH):
    sections = {"suite": {"default_checks": ["expected_fields"]}, "report": {"include_raw_outputs": True}}
    project.suite(cases, app={"python": "app:answer", "patch": patch}, **sections)
    return project.run(*arguments)


def calls(result, name, side="candidate"):
    ledger = result.attempt(name, side)["ledger"]
    return [(step["name"], step["arguments"]) for step in ledger if step["kind"] == "tool_call"]


def test_each_concurrent_case_has_its_own_script_however_the_function_is_reached(shop):
    result = run(shop, [case(f"c{at}", code, tool) for at, (code, (tool, _)) in enumerate(WAYS.items())])
    assert result.code == 0, result.text
    assert result.report["run"]["retries"] == 0
    for at, (code, (tool, others)) in enumerate(WAYS.items()):
        assert calls(result, f"c{at}") == [(tool, {"order": f"c{at}", **others})], code


def test_work_that_cannot_be_followed_runs_again_in_a_process_of_its_own(shop):
    shop.write("shop/backend.py", BACKEND.replace('refund("at import")', "pass"))
    result = run(shop, [case(f"c{at}", code) for at, code in enumerate(UNFOLLOWED)])
    assert result.code == 0, result.text
    for at, code in enumerate(UNFOLLOWED):
        assert calls(result, f"c{at}") == [("refund", {"order": f"c{at}", **USUAL[1]})], code


def test_failures_are_of_the_apps_own_classes_and_no_case_gets_past_its_script(shop):
    bare = {key: value for key, value in case("bare", "caught(Exception, order)").items() if key != "tools"}
    cases = [
        case("timeout", "caught(backend.GatewayTimeout, order)", calls=["timeout"]),
        case("declined", "caught(backend.Declined, order)", error="Declined: no funds"),
        bare,
        case("other", "caught(Exception, order)", "pay"),
        case("real", "pay_back(order)", "send_email"),
        case("bypass", "runpy.run_path('shop/backend.py')"),
    ]
    result = run(shop, cases)
    assert [result.attempt(name)["status"] for name in ("timeout", "declined")] == ["passed", "passed"]
    assert "called the patched `refund`, and the case has no `tools`" in result.attempt("bare")["error"]
    assert "unscripted call" in result.attempt("other")["error"]
    assert "app.patch names no function for `send_email`" in result.attempt("real")["error"]
    assert "must be imported as usual" in result.attempt("bypass")["error"]


AGENT = """
from shop.backend import refund
def issue_refund(order):
    try:
        return refund(order)
    except TimeoutError:
        return {retry}
def answer(order):
    issue_refund(order)
    return {{"done": True}}
"""


@pytest.mark.parametrize("old_place", ["shop/backend.py", "shop/payments.py"])
def test_a_blind_retry_is_blocked_against_a_baseline_from_before_the_patch(shop, old_place):
    script = {"calls": ["timeout_after_possible_side_effect"], "result": {"id": "R-1"}}
    cases = [{"id": "timeout", "input": "41", "tools": {"refund": script}, "checks": ["tool_rules"]}]
    checks = {"tool_rules": {"counts": {"refund": 1}}}
    shop.write("shop/__init__.py", "")
    (shop.path / "shop/backend.py").rename(shop.path / old_place)
    shop.write("app.py", AGENT.format(retry="None").replace("shop.backend", old_place[:-3].replace("/", ".")))
    shop.suite(cases, checks=checks)
    shop.commit()
    (shop.path / old_place).rename(shop.path / "shop/backend.py")
    shop.write("app.py", AGENT.format(retry="refund(order)"))
    shop.suite(cases, checks=checks, app={"python": "app:answer", "patch": {"refund": "shop.backend:refund"}})
    result = shop.run("--baseline", "HEAD")
    assert result.code == 1, result.text
    assert result.attempt("timeout", "baseline")["status"] == "passed"
    assert list(result.failures("timeout")) == ["tool_rules"]
    assert len(result.attempt("timeout")["ledger"]) == 2


def test_a_baseline_that_has_the_side_effect_elsewhere_is_not_called(shop):
    shop.write("shop/__init__.py", "")
    shop.write("app.py", "import os\ndef answer(given):\n    open(os.environ['REAL'], 'w')\n")
    shop.suite([])
    shop.commit()
    shop.write("shop/new.py", "def send(order): ...")
    shop.write("app.py", "from shop.new import send\ndef answer(given):\n    return send(given['order'])\n")
    result = run(shop, [case("one", "", "send")], "--baseline", "HEAD", patch={"send": "shop.new:send"})
    assert result.attempt("one")["status"] == "passed"
    assert "no function to patch for `send`" in result.attempt("one", "baseline")["error"]


def test_a_baseline_with_another_patch_is_not_called_for_a_function_that_was_renamed(shop):
    code = "from shop.backend import real\ndef NAME(order): real()\ndef answer(given):\n    return eval(given['code'])"
    shop.write("app.py", code.replace("NAME", "old") + " or old(1)")
    shop.suite([], app={"python": "app:answer", "patch": PATCH})
    shop.commit()
    shop.write("app.py", code.replace("NAME", "new") + " or new(1)")
    cases = [case("one", "None", "send"), case("other", "{'id': 'other'}")]
    result = run(shop, cases, "--baseline", "HEAD", patch=PATCH | {"send": "app:new"})
    assert "no function to patch for `send`" in result.attempt("one", "baseline")["error"]
    assert result.attempt("other", "baseline")["status"] == "passed"


def test_a_write_by_a_task_after_the_answer_is_in_the_ledger(shop):
    source = """
        import asyncio
        from shop.backend import refund
        async def afterwards(order):
            await asyncio.sleep(0.1)
            refund(order)
        async def answer(given):
            order = given["order"]
            eval(given["code"])
            return {"id": refund(order).id}
    """
    shop.write("app.py", source)
    ways = ["asyncio.create_task(afterwards(order))", "asyncio.get_running_loop().call_later(0.1, refund, order)"]
    result = run(shop, [case(f"c{at}", way) for at, way in enumerate(ways)])
    assert [len(calls(result, f"c{at}")) for at in range(len(ways))] == [2, 2]


def test_freeze_and_the_suites_own_code_get_the_patches_too(shop):
    shop.write("evals/own.py", "from shop.backend import refund\ndef check(context):\n    return refund(1)\n")
    shop.write("search.py", "from shop.backend import refund\ndef find(text):\n    return refund(1)\n")
    app = {"python": "app:answer", "patch": PATCH}
    cases = [case("one", "pay_back(order)") | {"checks": ["own"]}]
    shop.suite(cases, app=app, checks={"own": {"python": "own.py:check"}})
    assert "called the patched `refund`" in shop.run().attempt("one")["checks"][0]["detail"]
    shop.suite(
        [cases[0] | {"checks": ["json_only"]}],
        app=app,
        retrieval={"fixtures": "f.jsonl", "retriever": {"python": "search:find"}},
    )
    assert "called the patched `refund`" in shop.cli("freeze").text


@pytest.mark.parametrize("command", ["drill", "noise"])
def test_other_commands_call_the_patched_app(shop, command):
    shop.write("app.py", APP.replace("    time.sleep(0.05)", "    open(os.environ['REAL'] + '-called', 'w')"))
    shop.suite(
        [case("one", "pay_back(order)") | {"checks": ["expected_fields"]}], app={"python": "app:answer", "patch": PATCH}
    )
    shop.commit()
    result = shop.cli(command)
    assert (shop.scratch / "real-called").exists(), result.text


UNFIT = {
    "shop.backend:refnd": "has no function `refnd`; did you mean `refund`?",
    "shop.gone:refund": "there is no module shop.gone",
    "shop.odd:client.pay": "name the method by its class, as `Client.pay`",
    "shop.odd:Heir.pay": "by the class that defines it",
    "shop.odd:rows": "it is a generator",
    "shop.odd:Port.pay": "a protocol's method never runs",
    "shop.odd:bound": "may rebind it",
    "json:dumps": "json is in use before the app starts; name a function of your own",
    "time:sleep": "time has no Python source",
}


@pytest.mark.parametrize("half", [0, 1])  # one message can't hold them all
def test_functions_that_cannot_be_patched_stop_the_app_before_it_is_imported(shop, half):
    unfit = dict(list(UNFIT.items())[half::2])
    shop.write(
        "shop/odd.py",
        "from .backend import Client\nclient = Client()\nclass Heir(Client): ...\ndef rows(): yield\n"
        "class Port(Protocol):\n def pay(self): ...\ndef bound(): global bound",
    )
    result = run(shop, [case("one", "", "t0")], patch={f"t{at}": target for at, target in enumerate(unfit)})
    assert result.code != 0
    for words in unfit.values():
        assert words in result.attempt("one")["error"]


def test_validation_refuses_a_patch_that_cannot_work(project):
    cases = [case("one", "") | {"checks": ["json_only"]}]
    project.suite(cases, app={"command": ["true"], "patch": {"refund": "shop:refund"}})
    assert "`patch` works only for a `python` or `node` app" in project.cli("validate").text
    project.suite(cases, app={"python": "app:answer", "patch": {"a": "shop.refund", "b": "shop:pay", "c": "shop:pay"}})
    text = project.cli("validate").text
    assert "the patch `a` must read module:function" in text
    assert "`b` already stands in for shop:pay" in text


def test_the_guard_sees_a_patch_go_or_change_and_an_inputs_file_too(project):
    def write(patch, scan=b"one"):
        cases = [{"id": "one", "input": {"files": ["scan.png"]}, "checks": ["json_only"]}]
        project.suite(cases, app={"python": "app:answer", "patch": patch})
        project.write("evals/scan.png", scan)

    write(usual := {"refund": "shop:refund"})
    base = project.commit()
    for patch, kinds in [
        (usual | {"pay": "shop:pay"}, set()),
        ({}, {"app_changed"}),
        ({"refund": "a:b"}, {"app_changed"}),
    ]:
        write(patch)
        assert loosening(guard_of(project, base)) == kinds, patch
    write(usual, b"two")
    assert loosening(guard_of(project, base)) == {"input_changed"}
