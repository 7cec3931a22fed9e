"""The benchmarks' work: a ticket router that returns JSON, with four checks on every case."""

import json
import sys

from tests.support.project import Project

CATEGORIES = ["billing", "account", "product", "security", "other"]
SCHEMA = {
    "type": "object",
    "additionalProperties": False,
    "required": ["category", "priority", "needs_human", "summary"],
    "properties": {
        "category": {"enum": CATEGORIES},
        "priority": {"enum": ["low", "medium", "high"]},
        "needs_human": {"type": "boolean"},
        "summary": {"type": "string", "maxLength": 240},
    },
}
APP = """
import asyncio, json, os, sys, time, urllib.request

DELAY, MODEL_URL = float(os.environ.get("DELAY", 0)), os.environ.get("MODEL_URL")

def reply(text):
    return json.dumps({"category": text.split()[0], "priority": "low", "needs_human": False, "summary": text[:200]})

def route(text):
    if MODEL_URL:
        urllib.request.urlopen(MODEL_URL).read()
    elif DELAY:
        time.sleep(DELAY)
    return reply(text)

async def route_async(text):
    if DELAY:
        await asyncio.sleep(DELAY)
    return reply(text)
"""
COMMAND = """
import json, os, sys, time
text = json.load(sys.stdin)["input"]
time.sleep(float(os.environ.get("DELAY", 0)))
print(json.dumps({"category": text.split()[0], "priority": "low", "needs_human": False, "summary": text[:200]}))
"""
SERVICE = """
import asyncio, json, sys, app

async def serve(reader, writer):
    while head := await reader.readuntil(b"\\r\\n\\r\\n"):
        size = int(head.lower().split(b"content-length:")[1].split()[0])
        body = (await app.route_async(json.loads(await reader.readexactly(size))["input"])).encode()
        writer.write(b"HTTP/1.1 200 OK\\r\\nContent-Length: %d\\r\\n\\r\\n%s" % (len(body), body))

async def main():
    await (await asyncio.start_server(serve, "127.0.0.1", sys.argv[1])).serve_forever()

asyncio.run(main())
"""
TYPESCRIPT = """
const DELAY = Number(process.env.DELAY ?? 0);

export async function route(text: string): Promise<string> {
  if (DELAY) await new Promise((done) => setTimeout(done, DELAY * 1000));
  const [category] = text.split(" ");
  return JSON.stringify({ category, priority: "low", needs_human: false, summary: text.slice(0, 200) });
}
"""
OWN_CODE = """
def short(context):
    return len(context.data["summary"]) <= 240

def judge(request):
    return {"score": 2, "reason": "supported"}
"""
APPS = {
    "sync": {"python": "app:route"},
    "async": {"python": "app:route_async"},
    "node": {"node": "app.ts:route"},
    "command": {"command": [sys.executable, "-S", "command.py"]},
    "http": {"http": {"start": [sys.executable, "service.py", "{port}"], "url": "http://127.0.0.1:{port}/"}},
}
CHECKS = ["json_only", "valid_schema", "expected_fields", "forbidden_text"]


def tickets(number):
    for at in range(number):
        category = CATEGORIES[at % 5]
        text = f"{category} question {at}: something went wrong with my order and I would like somebody to look into it"
        yield {"id": f"t{at}", "input": text, "tags": [category], "expected": {"category": category, "priority": "low"}}


def router(folder, number, app="sync", more_checks=(), **sections):
    """A repository with the app committed, so that `--baseline HEAD` runs two versions."""
    project = Project(folder)
    checks = {"valid_schema": {"schema": "schema.json"}, "forbidden_text": {"fragments": ["```", "as an ai"]}}
    checks |= {"short": {"python": "own.py:short"}} if "short" in more_checks else {}
    suite = {"default_checks": [*CHECKS, *more_checks]}
    project.suite(
        tickets(number), suite=suite, app=APPS[app], checks=checks, generation={"confirm_attempts": 4}, **sections
    )
    files = {
        "app.py": APP,
        "app.ts": TYPESCRIPT,
        "command.py": COMMAND,
        "service.py": SERVICE,
        "evals/own.py": OWN_CODE,
    }
    for name, content in (files | {"evals/schema.json": json.dumps(SCHEMA)}).items():
        project.write(name, content)
    project.commit()
    return project
