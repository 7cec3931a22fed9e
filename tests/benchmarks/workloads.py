"""The benchmarks' work: a ticket router that returns JSON, with four checks on every case."""

import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

from tests.support.components import TOOLS
from tests.support.project import Project

RUN = [Path(sys.executable).with_name("evalveto"), "run", "--baseline", "HEAD"]  # the installed program
TSX = TOOLS.resolve() / "frameworks/node/node_modules/tsx"  # .ci/run installs it
SLOW = {"DELAY": "0.2"}
WHOLE = {"report": {"include_raw_outputs": True}}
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
        "details": {"type": "string"},
    },
}
APP = """
import asyncio, json, os, sys, time, urllib.request

DELAY, MODEL_URL = float(os.environ.get("DELAY", 0)), os.environ.get("MODEL_URL")
SIZE = int(os.environ.get("SIZE", 0))
CATEGORIES = ["billing", "account", "product", "security", "other"]

def reply(text):
    answer = {"category": CATEGORIES[len(text) % 5], "priority": "low", "needs_human": False, "summary": text[:200]}
    if SIZE:
        answer["details"] = (f"{text}. " * (SIZE // len(text) + 1))[:SIZE]
    return json.dumps(answer)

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
category = ["billing", "account", "product", "security", "other"][len(text) % 5]
print(json.dumps({"category": category, "priority": "low", "needs_human": False, "summary": text[:200]}))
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
  const category = ["billing", "account", "product", "security", "other"][text.length % 5];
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
    "node": {"node": "app.ts:route", "shared_files": ["node_modules"]},
    "command": {"command": [sys.executable, "-S", "command.py"]},
    "http": {"http": {"start": [sys.executable, "service.py", "{port}"], "url": "http://127.0.0.1:{port}/"}},
}
CHECKS = ["json_only", "valid_schema", "expected_fields", "forbidden_text"]


def made_up(number):
    topics = ["order", "invoice", "account", "app update", "delivery address"]
    return [
        f"Question {at}: something went wrong with my {topics[at % 5]} and I would like somebody to look into it"
        for at in range(number)
    ]


def banking77():
    """10,000 real tickets, or None without the public test data."""
    if not (folder := os.environ.get("EVALVETO_TEST_DATA")):
        return None
    with Path(folder, "banking77", "train.csv").open(newline="", encoding="utf-8") as file:
        return [row["text"] for row in csv.DictReader(file)][:10_000]


def tickets(texts):
    for at, text in enumerate(texts):
        category = CATEGORIES[len(text) % 5]
        yield {"id": f"t{at}", "input": text, "tags": [category], "expected": {"category": category, "priority": "low"}}


def router(folder, texts, app="sync", more_checks=(), **sections):
    """A repository with the app committed, so that `--baseline HEAD` runs two versions. `texts` may be a number."""
    texts = made_up(texts) if isinstance(texts, int) else texts
    project = Project(folder)
    checks = {"valid_schema": {"schema": "schema.json"}, "forbidden_text": {"fragments": ["```", "as an ai"]}}
    checks |= {"short": {"python": "own.py:short"}} if "short" in more_checks else {}
    suite = {"default_checks": [*CHECKS, *more_checks]}
    project.suite(
        tickets(texts), suite=suite, app=APPS[app], checks=checks, generation={"confirm_attempts": 4}, **sections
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
    if app == "node":
        project.write(".gitignore", "reports/\nnode_modules\n")
        (project.path / "node_modules").mkdir()
        (project.path / "node_modules/tsx").symlink_to(TSX)
    project.commit()
    return project


@contextmanager
def routers():
    """Makes each in a folder of its own, and removes them all."""
    with tempfile.TemporaryDirectory() as scratch:
        folders = (Path(scratch, str(number)) for number in count())
        yield lambda *args, **settings: router(next(folders), *args, **settings)


def broken(project):
    """With an uncommitted change by which every case regresses."""
    project.write("app.py", APP.replace('"priority": "low"', '"priority": "high"'))
    return project


class Timing(NamedTuple):
    seconds: float
    megabytes: float  # of the largest process
    printed: str


def timed(project, command, env=None, times=1, warm=False, code=0):
    """The quickest of some runs. Each has an empty cache, unless it is `warm`. No `code` takes either verdict."""
    env = {name: value for name, value in project.env.items() if name != "PYTHONDONTWRITEBYTECODE"} | (env or {})
    runs = []
    for _ in range(times):
        if not warm:
            shutil.rmtree(project.scratch / "cache", ignore_errors=True)
        with tempfile.TemporaryFile() as printed:
            started = time.perf_counter()
            process = subprocess.Popen(command, cwd=project.path, env=env, stdout=printed, stderr=printed)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            process.returncode = os.waitstatus_to_exitcode(status)
            printed.seek(0)
            text = printed.read().decode()
        assert process.returncode in ((0, 1) if code is None else (code,)), text[-2000:]
        runs.append(Timing(seconds, usage.ru_maxrss / 1000, text))
    return min(runs)
