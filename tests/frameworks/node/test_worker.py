"""`app.node`: loading, answers, errors and isolation."""

import json

import pytest

from tests.support.providers import Answer

pytestmark = pytest.mark.component

TYPESCRIPT = {
    "tsconfig.json": '{\n  // as people write it\n  "compilerOptions": {"paths": {"@/*": ["./src/*"]},},\n}',
    "src/kinds.ts": "export enum Kind { Bug = 'bug' }\nexport class Box { constructor(public size: number) {} }",
    "src/lib.ts": "export const twice = (n: number): number => n * 2;",
    "src/words/index.ts": "export default 'word';",
    "src/old.cjs": "module.exports = { old: require('./data.json').old };",
    "src/data.json": '{"old": true}',
    "src/app.ts": """\
        import "server-only";
        import { Box, Kind } from "@/kinds";
        import { twice } from "./lib.js";
        import word from "./words";
        import legacy from "./old.cjs";

        interface Unused { a: string }

        export default async function answer(text: string) {
          console.log("noise");
          if (text === "throws") throw new RangeError("no");
          return { kind: Kind.Bug, size: twice(new Box(2).size), word, old: legacy.old };
        }
        """,
}


@pytest.mark.parametrize("kind", ["module", "commonjs"])
def test_typescript_loads_as_projects_write_it(project, ask, kind):
    for name, text in (TYPESCRIPT | {"package.json": json.dumps({"type": kind})}).items():
        project.write(name, text)
    got = ask("src/app.ts:default", ["fine", "throws"])
    assert got["fine"]["output"] == {"kind": "bug", "size": 4, "word": "word", "old": True}
    assert got["throws"]["error"] == "RangeError: no (src/app.ts:11)"


RETURNS = {
    "'text'": "text",
    "({a: [1, null], gone: undefined, at: new Date(0)})": {"a": [1, None], "at": "1970-01-01T00:00:00.000Z"},
    "({m: new Map([['k', new Set([1])]]), n: 5n, v: new Float32Array([0.5])})": {"m": {"k": [1]}, "n": 5, "v": [0.5]},
    "new (class { size = 1 })()": {"size": 1},
    "'cut \\\\ud83d 😀😀'.slice(0, -1)": "cut \\ud83d 😀\ufffd",
    "(async function* () { yield 'a'; yield 'b' })()": "ab",
    "(function* () { yield {type: 'text-delta', text: 'a'}; yield {type: 'finish'} })()": "a",
    "new Blob(['é', 'b']).stream()": "éb",
    "Buffer.from('é')": "é",
    "Response.json('said')": "said",
    'new Response(\'data: {"token": "a"}\\n\\ndata: {"token": "b"}\\n\\n\')': "ab",
    "[...Array(90).fill({type: 'reasoning-delta', delta: 'x'.repeat(1e5)}), {token: 'ok'}].values()": "ok",
}
NOT_UNDERSTOOD = {
    "undefined": "returned nothing",
    "({score: NaN})": "NaN at `score`",
    "({later: Promise.resolve(1)})": "Promise at `later`, which is neither text nor a JSON value; await it",
    "() => 1": "it returned a function",
    "new Error('given back')": "an instance of Error",
    "(() => { const a = []; a.push(a); return a })()": "holds itself",
    "(async function* () { yield {odd: 1} })()": "in no known format",
    "new Response('no', {status: 404})": "HTTP 404",
    "'x'.repeat(9_000_000)": "larger than the limit",
    "new Response('x'.repeat(9_000_000))": "the answer is larger than the limit",
    "Array(90).fill('x'.repeat(100_000)).values()": "the answer is larger than the limit",
    "(function* () { for (;;) yield 'x'.repeat(20) })()": "the stream is larger than the limit",
    "Promise.reject('only text')": "Error: only text",
    "Promise.reject(null)": "Error: null",
    "new Promise(() => setTimeout(() => { throw new TypeError('late') }))": "TypeError: late",
}


def by_number(project, expressions, start=""):
    """An app that evaluates the expression whose number it is given, and a case for each."""
    table = ",\n".join(f"async () => {expression}" for expression in expressions)
    project.write("app.mjs", f"{start}\nconst all = [{table}];\nexport const answer = (n) => all[n]();".encode())
    return [{"id": f"case_{number}", "input": number} for number in range(len(expressions))]


def test_the_answer_is_found_in_what_is_returned(project, ask):
    got = ask("app.mjs:answer", by_number(project, expressions := [*RETURNS, *NOT_UNDERSTOOD]))
    attempts = dict(zip(expressions, got.values(), strict=True))
    assert {text: attempts[text].get("error") or attempts[text]["output"] for text in RETURNS} == RETURNS
    for text, said in NOT_UNDERSTOOD.items():
        assert said in (attempts[text]["error"] or ""), text


CLIENTS = """
import { openai } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import { generateObject, generateText, Output, streamObject, streamText, ToolLoopAgent } from "ai";
import axios from "axios";
import OpenAI from "openai";
import { z } from "zod";
const ask = (prompt) => ({ model: openai.chat("m"), prompt, maxRetries: 0, onError() {} });
const chat = (content) => ({ model: "m", max_tokens: 9, messages: [{ role: "user", content }] });
const url = `${process.env.OPENAI_BASE_URL}/chat/completions`;
const schema = z.object({ label: z.string() });
"""
SDK_RESULTS = {
    "generateText(ask('text'))": "one two three",
    "streamText(ask('text'))": "one two three",
    "streamText(ask('text')).textStream": "one two three",
    "streamText(ask('text')).toUIMessageStreamResponse()": "one two three",
    "streamText(ask('text')).toTextStreamResponse()": "one two three",
    "new ToolLoopAgent({model: openai.chat('m')}).generate({prompt: 'text'})": "one two three",
    "generateObject({...ask('json'), schema})": {"label": "yes"},
    "streamObject({...ask('json'), schema})": {"label": "yes"},
    "generateText({...ask('json'), output: Output.object({schema})})": {"label": "yes"},
    "streamText({...ask('json'), output: Output.object({schema})})": {"label": "yes"},
    "new OpenAI().chat.completions.create({...chat('text'), stream: true})": "one two three",
    "new Anthropic().messages.create({...chat('text'), stream: true})": "one two three",
}


def test_the_answer_is_found_in_an_sdks_result(project, ask, model):
    model.behaviour = lambda call: {"label": "yes"} if call.text == "json" else "one two three"
    project.env |= model.env
    reply = {"reply": {"usage": "usage", "trace": "trace"}}
    got = list(ask("app.mjs:answer", by_number(project, SDK_RESULTS, CLIENTS), app=reply).values())
    assert dict(zip(SDK_RESULTS, (a.get("error") or a["output"] for a in got), strict=True)) == SDK_RESULTS
    assert got[0]["usage"]["total_tokens"] == got[1]["usage"]["total_tokens"] == 120


FIRST_FAILS = {
    "generateText(ask('429 a'))": 1,
    "streamText(ask('503 b'))": 1,
    "streamText(ask('cut c'))": 1,
    "generateText(ask('hang up d'))": 1,
    "new OpenAI({maxRetries: 0}).chat.completions.create(chat('429 e'))": 1,
    "new OpenAI({maxRetries: 0}).chat.completions.create(chat('hang up f'))": 1,
    "new Anthropic({maxRetries: 0}).messages.create(chat('529 g'))": 1,
    "(await axios.post(url, chat('500 h'))).data": 1,
    "fetch(url, {method: 'POST', body: JSON.stringify(chat('hang up i'))})": 1,
    "generateText(ask('400 j'))": 0,
    "generateObject({...ask('prose k'), schema})": 0,
    "JSON.parse('status 503')": 0,
}


def test_a_providers_fault_is_tried_again_and_the_apps_mistake_is_not(project, ask, model):
    def behaviour(call):
        kind = call.text[:-2]
        if call.nth > 1 or kind == "prose":
            return "fine"
        if kind.isdigit():
            return Answer("no", status=int(kind), headers={"Retry-After": "0"})
        return Answer("one two three four", fault=kind)

    model.behaviour = behaviour
    project.env |= model.env
    got = ask("app.mjs:answer", by_number(project, FIRST_FAILS, CLIENTS)).values()
    outcomes = {text: (a["retries"], a["error"] and a["fault"]) for text, a in zip(FIRST_FAILS, got, strict=True)}
    assert outcomes == {text: (1, None) if again else (0, "exception") for text, again in FIRST_FAILS.items()}


def test_one_call_spoils_no_other(project, ask):
    project.write(
        "app.cjs",
        """
        const pause = () => new Promise((done) => setTimeout(done, 50));
        exports.answer = async (text) => {
          if (text === "spins") for (;;);
          if (text === "exits") process.exit(3);
          if (text === "leaves") pause().then(() => { throw new Error("after the answer"); });
          if (text.startsWith("sets")) process.env.WHO = text;
          if (text !== "leaves") await pause();
          return process.env.WHO ?? "nobody";
        };
        """,
    )
    cases = ["sets_a", "sets_b", "leaves", "plain", "spins", "exits"]
    got = ask("app.cjs:answer", cases, generation={"timeout_seconds": 1})
    assert {name: got[name]["output"] for name in cases[:2]} == {"sets_a": "sets_a", "sets_b": "sets_b"}
    assert got["plain"]["output"] == got["leaves"]["output"] == "nobody"
    assert (got["spins"]["fault"], got["exits"]["fault"]) == ("timeout", "crash")


FORMS = """
export const unpacks = (text: string, { params, history = [], session }: any) =>
  ({ params, n: history.length, s: !!session });
export function whole(text: string, given: any) {
  const { history } = given;
  return { n: history.length, p: given.params };
}
export const own = (text: string, locale = "en") => locale;
export class Bot { name = "bot"; ask(text: string) { return this.name; } }
export class Needy { constructor(key: string) {} ask() {} }
export const agent = { generate() {} };
export const POST = async (request: Request) => Response.json({ got: await request.json() });
"""


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("unpacks", {"params": {"temperature": 0.5}, "n": 2, "s": True}),
        ("whole", {"n": 2, "p": {"temperature": 0.5}}),
        ("own", "en"),
        ("Bot.ask", "bot"),
        ("POST", '{"got":"b"}'),
    ],
)
def test_a_function_gets_what_it_names(project, ask, name, output):
    project.write("app.ts", FORMS)
    case = {"id": "talk", "turns": [{"input": "a"}, {"input": "b"}]}
    assert ask(f"app.ts:{name}", [case], generation={"temperature": 0.5})["talk"]["output"] == output


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("app.ts", "`node` must read file:function, such as src/triage.ts:triage"),
        ("ap.ts:own", "there is no file ap.ts in app.root or beside the config"),
        ("app.ts:answer", "app.ts has no `answer`; it exports Bot, Needy, POST, agent, own"),
        ("app.ts:agent", "name a function, or a method as in app.ts:agent.generate"),
        ("app.ts:Bot", "`Bot` is a class; name a function, or a method as in app.ts:Bot.ask"),
        ("app.ts:Needy.ask", "`Needy` takes arguments; export an instance"),
    ],
)
def test_a_wrong_entry_point_is_told_the_right_form(project, ask, entry, said):
    project.write("app.ts", FORMS)
    project.suite([{"id": "a", "input": "a", "checks": ["json_only"]}], app={"node": entry, "setup": "none"})
    result = project.run()
    assert result.code != 0
    assert said in " ".join(result.text.split())


def test_checks_and_a_judge_beside_a_python_app(project):
    """It has no package.json, so the loader is evalveto's own."""
    project.answers({"kind": "Please wait.", "rude": "Wait.", "odd": "Please!"})
    project.write("evals/words.ts", "export const WORD: string = 'Please';")
    project.write(
        "evals/checks.ts",
        """
        import assert from "node:assert";
        import { WORD } from "./words.js";
        export function polite({ output, params }: any) {
          assert(!output.includes(params.ban), "it shouts");
          return [output.includes(WORD), "it never says please"];
        }
        export const grade = async ({ rubric }: any) => ({ score: rubric ? 5 : 0, reason: "fine" });
        """,
    )
    project.write("evals/tone.md", "Is it calm?")
    checks = {"polite": {"node": "checks.ts:polite", "params": {"ban": "!"}}}
    judge = {"node": "checks.ts:grade", "rubric": "tone.md", "scale": [0, 5]}
    project.suite(
        [{"id": n, "input": n, "checks": ["polite", "tone"]} for n in ("kind", "rude", "odd")],
        checks=checks,
        judge=judge,
    )
    result = project.run()
    assert result.report, result.text
    assert [result.failures(name) for name in ("kind", "rude", "odd")] == [
        {},
        {"polite": "it never says please"},
        {"polite": "assertion failed: it shouts (evals/checks.ts:5)"},
    ]
    assert result.attempt("kind")["status"] == "passed"


@pytest.mark.parametrize("entry", ["src/app.ts:answer", "adapter.ts:answer", "src/old.ts:answer"])
def test_the_pull_request_that_brings_the_app_is_not_held_to_a_base_without_it(project, team, github, entry):
    project.write("src/old.ts", "export const other = 1;")
    team.land()
    project.write("src/app.ts", "export const answer = () => ({ a: 1 });")
    project.write("src/old.ts", "export { answer } from './app';")
    project.write("evals/adapter.ts", "export { answer } from '../src/app.js';")
    project.suite([{"id": "a", "input": "a", "checks": ["json_only"]}], app={"node": entry})
    result = github.job(pull=team.propose()).run(
        env={name: project.env[name] for name in ("PATH", "EVALVETO_CACHE_DIR")}
    )
    assert result.code == 0, result.text
    assert "doesn't have the app yet" in result.text


def test_each_attempt_has_its_own_instance_of_a_class(project, ask):
    project.write("bot.ts", "export class Bot { heard = []; ask(q) { this.heard.push(q); return this.heard.join(); } }")
    got = ask("bot.ts:Bot.ask", [{"id": "talk", "turns": [{"input": "a"}, {"input": "b"}]}, "c", "d"])
    assert [attempt["output"] for attempt in got.values()] == ["a,b", "c", "d"]


@pytest.mark.parametrize("kind", ["module", "commonjs"])
def test_another_packages_alias_never_leads_to_the_apps_file(project, ask, kind):
    project.write("package.json", f'{{"type": "{kind}"}}')
    for folder in ("web", "lib"):
        project.write(f"{folder}/tsconfig.json", '{"compilerOptions": {"paths": {"@/*": ["./src/*"]}}}')
        project.write(f"{folder}/src/text.ts", f"export const text = '{folder}';")
    project.write("lib/src/index.ts", "export { text } from '@/text';")
    project.write("web/src/a.ts", "import { text } from '../../lib/src/index'; export const answer = () => text;")
    assert "by an alias of its own package" in ask("web/src/a.ts:answer", ["a"])["a"]["error"]
