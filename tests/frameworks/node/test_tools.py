"""Scripted tools and `app.patch` in a Node app."""

import json
import shutil

import pytest

from tests.support import frameworks

pytestmark = pytest.mark.component

BACKEND = """
import { appendFileSync } from "node:fs";
import { tool } from "ai";
const real = (..._: unknown[]): any => appendFileSync(process.env.REAL as string, "ran");
const retrying = (work: any) => (...given: any[]) => work(...given).catch(() => work(...given));
const amount = 0;

export async function declared(order: string, amount = 5) { return real(order, amount); }
export const arrow = async ({ order, amount: sum }: any) => real(order, sum);
export function blocking(refund: { order: string; amount: number }) { return real(refund); }
export const wrapped = retrying(async (order: string, amount: number) => real(order, amount));
async function hidden(order: string, amount: number) { return real(order, amount); }
export { hidden as renamed };
export class Bank {
  async method(order: string, amount: number) { return real(order, amount); }
  field = async (order: string, amount: number) => real(order, amount);
}
export const sdkTool: any = tool({ inputSchema: {} as any, execute: async (given, context) => real(given, context) });
export const client = Object.create({ refunds: { create: real } });

export let current = Object.create({ refund: real });
export const connect = () => (current = Object.create({ refund: real }));
export const opaque = retrying(real);

const captured = { declared, hidden };
export const inside = (name: "declared" | "hidden", order: string) => captured[name](order, 5 + amount);
"""
APP = """
import * as backend from "./backend.js";
import { arrow, Bank, blocking, inside } from "./backend";

class Heir extends Bank {
  async method(order: string, amount: number) { throw new Error("ran"); }
  field = async (order: string, amount: number) => ({ id: "ran" });
}
class Stranger extends Object {
  async method(order: string) { return backend.declared(order); }
}

const ways: Record<string, (order: string) => unknown> = {
  declared: (order) => inside("declared", order),
  arrow: (order) => arrow({ order, amount: 5 }),
  blocking: (order) => ({ id: blocking({ order, amount: 5 }).id }),
  wrapped: (order) => backend.wrapped(order, 5),
  renamed: (order) => inside("hidden", order),
  method: async (order) => new (await import("./backend")).Bank().method(order, 5),
  field: (order) => new Bank().field(order, 5),
  execute: (order) => backend.sdkTool.execute({ order, amount: 5 }, { messages: [] }),
  create: (order) => backend.client.refunds.create({ order, amount: 5 }),
  heirs: async (order) => [await new Heir().method(order, 5), await new Heir().field(order, 5)],
  stranger: (order) => new Stranger().method(order),
  wrapper: (order) => backend.wrapped(order, 5),
  afterwards: (order) => Boolean(setTimeout(() => backend.declared(order), 100)),
  unscripted: (order) => backend.declared(order).catch(() => "caught"),
  retries: (order) => backend.declared(order).catch((e) => e.name === "TimeoutError" && backend.declared(order)),
};
export async function answer(way: string) {
  await new Promise((done) => setTimeout(done, 20));
  return ways[way](way);
}
"""
TARGETS = ["declared", "arrow", "blocking", "wrapped", "renamed", "Bank.method", "Bank.field", "sdkTool.execute"]
PATCH = {name.rpartition(".")[2]: f"backend.ts:{name}" for name in [*TARGETS, "client.refunds.create"]}


def calls(attempt):
    return [(step["name"], step["arguments"]) for step in attempt["ledger"]]


@pytest.fixture
def real(project):
    project.env["REAL"] = str(file := project.scratch / "real")
    project.write("backend.ts", BACKEND)
    project.write("app.ts", APP)
    yield
    assert not file.exists()


@pytest.mark.parametrize("kind", ["module", "commonjs"])
@pytest.mark.parametrize("node", ["pinned", "the machine's"])
def test_a_patched_function_never_runs(project, ask, real, kind, node):
    """Node 20 has its hooks in another thread."""
    if node != "pinned":
        (project.scratch / "node").symlink_to(shutil.which("node") or frameworks.node())
        project.env["PATH"] = f"{project.scratch}:{project.env['PATH']}"
    project.write("package.json", json.dumps({"type": kind}))
    cases = [{"id": name, "input": name, "tools": {name: {"result": {"id": name}}}} for name in PATCH]
    twice = {"declared": {"calls": ["timeout_after_possible_side_effect"], "result": "again"}}
    cases += ["unscripted", {"id": "retries", "input": "retries", "tools": twice}]
    reached = {"heirs": ["method", "field"], "stranger": ["declared"], "afterwards": ["declared"]}
    cases += [{"id": way, "input": way, "tools": {n: {"result": n} for n in names}} for way, names in reached.items()]
    cases += [{"id": "wrapper", "input": "wrapper", "tools": {"wrapped": twice["declared"]}}]
    got = ask("app.ts:answer", cases, app={"patch": PATCH})
    for way, names in (reached | {"wrapper": ["wrapped"] * 2}).items():
        assert [name for name, _ in calls(got[way])] == names, way
    for name in PATCH:
        assert (got[name]["error"], got[name]["output"]) == (None, {"id": name})
        assert calls(got[name]) == [(name, {"order": name, "amount": 5})]
    assert "`declared`, which the case doesn't script" in got["unscripted"]["error"]
    assert [step["effect"] for step in got["retries"]["ledger"]] == ["written", "written"]


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ("backend.ts:gone", "isn't there"),
        ("app.ts:arrow", "name it where it is"),
        ("back.ts:arrow", "no file back.ts"),
        ("backend.ts:current.refund", "is assigned again"),
        ("backend.ts:opaque", "wraps a function"),
    ],
)
def test_the_app_does_not_start_with_a_patch_that_misses(project, ask, real, target, said):
    if target.startswith("app"):
        project.write("app.ts", APP + 'export { arrow } from "./backend";')
    assert said in ask("app.ts:answer", ["arrow"], app={"patch": {"arrow": target}})["arrow"]["error"]


def test_plain_commonjs_is_patched(project, ask, real):
    project.write(
        "bank.cjs",
        """
        const real = () => require("fs").writeFileSync(process.env.REAL, "");
        exports.refund = async function (order) { real(); };
        exports.twice = (order) => Promise.all([exports.refund(order), exports.refund(order + 1)]);
        """,
    )
    case = {"id": "a", "input": 1, "tools": {"refund": {"result": "ok"}}}
    got = ask("bank.cjs:twice", [case], app={"patch": {"refund": "bank.cjs:refund"}})["a"]
    assert calls(got) == [("refund", {"order": 1}), ("refund", {"order": 2})]


def test_the_tools_argument(project, ask):
    project.write(
        "app.mjs",
        """
        export async function answer(text, { tools }) {
          if (text === "escapes") return tools.open({});
          try {
            return await tools.open({ title: text });
          } catch (error) {
            return error instanceof tools.Timeout && tools.call("find", '{"title": "again"}');
          }
        }
        """,
    )
    tools = {"open": {"calls": ["timeout"]}, "find": {"result": "found"}}
    got = ask("app.mjs:answer", [{"id": name, "input": name, "tools": tools} for name in ("handles", "escapes")])
    assert calls(got["handles"]) == [("open", {"title": "handles"}), ("find", {"title": "again"})]
    assert (got["escapes"]["fault"], got["escapes"]["retries"]) == ("exception", 0)


@pytest.mark.parametrize("bank", ["bank.cjs", "bank.mjs"])
def test_work_that_belongs_to_no_call(project, ask, real, bank):
    """A queue's is scripted once its case runs alone. Another process or thread can't load the function."""
    declared = "exports.refund = refund;" if bank.endswith("cjs") else "export { refund };"
    write = "(await import('node:fs')).writeFileSync(process.env.REAL ?? process.argv[2], '')"
    project.write(bank, f"async function refund(order) {{ {write}; }}\n{declared}")
    project.write("child.mjs", f"import {{ refund }} from './{bank}'; await refund(0);")
    project.write(
        "app.mjs",
        f"""
        import {{ execFile, spawnSync }} from "node:child_process";
        import {{ Worker }} from "node:worker_threads";
        import {{ refund }} from "./{bank}";
        const queue = [], child = [process.execPath, ["child.mjs", process.env.REAL], {{ env: {{}} }}];
        setInterval(() => queue.shift()?.(), 10);
        export const answer = (way) => new Promise((done) => {{
          if (way === "thread") new Worker("./child.mjs").on("error", (error) => done(error.message));
          else if (way === "process") execFile(...child, (_, __, log) => done(log));
          else if (way === "blocking") done(String(spawnSync(...child).stderr));
          else queue.push(() => done(refund(way)));
        }});
        """,
    )
    ways = ["thread", "process", "blocking", "first", "second"]
    cases = [{"id": way, "input": way, "tools": {"refund": {"result": way}}} for way in ways]
    got = ask("app.mjs:answer", cases, app={"patch": {"refund": f"{bank}:refund"}})
    for way in ways[:3]:
        assert "no other process or thread may load it" in (got[way]["output"] or got[way]["error"])
    for way in ways[3:]:
        assert got[way]["output"] == way, got[way]


@pytest.mark.parametrize(
    ("old_name", "said"), [("refund", "scripted"), ("payBack", "no function to patch for `refund`")]
)
def test_a_baseline_from_before_the_patch_never_runs_the_real_function(project, ask, real, old_name, said):
    code = "export async function %s() { require('fs').writeFileSync(process.env.REAL, ''); }"
    project.write("old.ts", code % old_name)
    project.write("app.ts", f"import {{ {old_name} }} from './old'; export const answer = () => {old_name}();")
    project.suite([{"id": "a", "input": "a", "checks": ["json_only"]}], app={"node": "app.ts:answer", "setup": "none"})
    project.commit()
    (project.path / "old.ts").unlink()
    project.write("new.ts", code % "refund")
    project.write("app.ts", "import { refund } from './new'; export const answer = () => refund();")
    case = {"id": "a", "input": "a", "tools": {"refund": {"result": "scripted"}}}
    ask("app.ts:answer", [case], "--baseline", "HEAD", app={"patch": {"refund": "new.ts:refund"}})
    before = project.result.attempt("a", "baseline")
    assert said in (before["output"] or before["error"])
