"""An assistant on real text: a Banking77 ticket and an XQuAD question go in, and the question's paragraph comes out."""

import json
import os
import sys
from functools import cache
from itertools import cycle, islice
from pathlib import Path

from tests.benchmarks.workloads import banking77
from tests.support import frameworks
from tests.support.project import Project

PYTHON = """
import contextlib, json, os, pathlib

PASSAGES = json.loads(pathlib.Path(__file__).with_name("passages.json").read_bytes())
OPENING, FAILS = {opening!r}, {fails!r}
stamps = [pathlib.Path(os.environ["STAMPS"], "called")] if "STAMPS" in os.environ else []

def answer(text):
    with contextlib.suppress(IndexError):
        stamps.pop().open("a").close()  # whichever side comes first makes it
    ticket, _, question = text.rpartition("\\n")
    return f"{{OPENING}} {{ticket}}\\n{{'I cannot say.' if text in FAILS else PASSAGES[question]}}"
"""
TYPESCRIPT = """
import { readFileSync } from "node:fs";

const passages: Record<string, string> = JSON.parse(readFileSync(new URL("passages.json", import.meta.url), "utf8"));

export function answer(text: string): string {
  const at = text.lastIndexOf("\\n");
  return `You wrote: ${text.slice(0, at)}\\n${passages[text.slice(at + 1)]}`;
}
"""
SERVICE = """
import asyncio, json, re, sys, app

def event(word):
    delta = {"index": 0, "delta": {"content": word}, "finish_reason": None if word else "stop"}
    return b"data: %s\\n\\n" % json.dumps({"object": "chat.completion.chunk", "choices": [delta]}).encode()

async def serve(reader, writer):
    while head := await reader.readuntil(b"\\r\\n\\r\\n"):
        size = int(head.lower().split(b"content-length:")[1].split()[0])
        answer = app.answer(json.loads(await reader.readexactly(size))["input"])
        parts = [*map(event, re.findall(r"\\s*\\S+", answer)), event(""), b"data: [DONE]\\n\\n", b""]
        writer.write(b"HTTP/1.1 200 OK\\r\\nContent-Type: text/event-stream\\r\\n")
        writer.write(b"Transfer-Encoding: chunked\\r\\n\\r\\n")
        writer.writelines(b"%x\\r\\n%s\\r\\n" % (len(part), part) for part in parts)

async def main():
    await (await asyncio.start_server(serve, "127.0.0.1", sys.argv[1])).serve_forever()

asyncio.run(main())
"""
# Run by themselves, these two answer every case, 64 at once.
PYTHON_SDK = """
import asyncio, json, openai

client = openai.AsyncOpenAI()

async def answer(text):
    messages = [{"role": "user", "content": text}]
    stream = await client.chat.completions.create(model="gpt-4o-mini-2024-07-18", messages=messages, stream=True)
    return "".join([chunk.choices[0].delta.content or "" async for chunk in stream])

async def alone(lines):
    async def work():
        for line in lines:
            await answer(json.loads(line)["input"])

    await asyncio.gather(*(work() for _ in range(64)))

if __name__ == "__main__":
    asyncio.run(alone(open("evals/cases.jsonl", encoding="utf-8")))
"""
NODE_SDK = """
import { readFileSync } from "node:fs";
import { openai } from "@ai-sdk/openai";
import { streamText } from "ai";

export const answer = (prompt) => streamText({ model: openai.chat("gpt-4o-mini-2024-07-18"), prompt });

if (process.argv.includes("alone")) {
  const lines = readFileSync("evals/cases.jsonl", "utf8").trim().split("\\n").values();
  const work = async () => {
    for (const line of lines) await answer(JSON.parse(line).input).text;
  };
  await Promise.all(Array.from({ length: 64 }, work));
}
"""
APPS = {
    "python": {"python": "app:answer"},
    "typescript": {"node": "app.mts:answer", "shared_files": ["node_modules"]},
    "service": {"http": {"start": [sys.executable, "service.py", "{port}"], "url": "http://127.0.0.1:{port}/"}},
    "python sdk": {"python": "sdk:answer"},
    "node sdk": {"node": "sdk.mjs:answer", "shared_files": ["node_modules"]},
}


@cache
def questions():
    """English and Russian in turn. Each has its paragraph, and the words there that answer it."""

    def read(language):
        file = Path(os.environ["EVALVETO_TEST_DATA"], "xquad", f"xquad.{language}.json")
        for part in (part for article in json.loads(file.read_bytes())["data"] for part in article["paragraphs"]):
            yield from ((qa["question"], (part["context"], qa["answers"][0]["text"])) for qa in part["qas"])

    return dict(one for pair in zip(read("en"), read("ru"), strict=True) for one in pair)


def inputs(size):
    return [f"{ticket}\n{question}" for ticket, question in islice(zip(cycle(banking77()), cycle(questions())), size)]


def passage(text):
    return questions()[text.rpartition("\n")[2]][0]


class Assistant(Project):
    """Committed, so that `--baseline HEAD` runs two versions."""

    def __init__(self, folder, size, app="python", **sections):
        super().__init__(folder)
        self.inputs = inputs(size)
        self.env |= frameworks.OFFLINE | {"PATH": f"{frameworks.node().parent}{os.pathsep}{self.env['PATH']}"}
        cases = (
            {"id": f"q{at}", "input": text, "checks": [{"contains": questions()[text.rpartition("\n")[2]][1]}]}
            for at, text in enumerate(self.inputs)
        )
        checks = {"length": {"maximum": 5000}, "forbidden_text": {"fragments": ["as an ai"]}}
        self.suite(cases, suite={"default_checks": list(checks)}, checks=checks, app=APPS[app], **sections)
        self.write("passages.json", json.dumps({text: found[0] for text, found in questions().items()}).encode())
        for name, code in {
            "app.mts": TYPESCRIPT,
            "service.py": SERVICE,
            "sdk.py": PYTHON_SDK,
            "sdk.mjs": NODE_SDK,
        }.items():
            self.write(name, code)
        if "node" in APPS[app]:  # with tsx, so that nothing is fetched
            self.write(".gitignore", "reports/\nnode_modules\n")
            frameworks.link_node_modules(self.path)
        self.first = self.change()

    def change(self, opening="You wrote:", *, breaks=False):
        """Commits a wording. One that `breaks` has no answer for one case in fifty."""
        fails = set(self.inputs[::50]) if breaks else ()
        self.write("app.py", PYTHON.format(opening=opening, fails=fails).encode())
        return self.commit()

    def accept(self):
        self.write("evals/baselines/accepted.json", json.dumps({"format": 1, "commit": self.first}))
        self.commit()
