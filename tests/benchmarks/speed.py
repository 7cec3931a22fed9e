"""evalveto beside its peers, and against its own targets. Every report that is compared holds whole answers.

python -m tests.benchmarks.speed [--pydantic-evals PYTHON] [--promptfoo PROGRAM] [--earlier PROGRAM] [--only PART]...

Run it in a network namespace that has only loopback: promptfoo tries to send an event even when told not to.
"""

import argparse
import json
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.benchmarks.workloads import (
    RUN,
    SCHEMA,
    SLOW,
    TSX,
    WHOLE,
    banking77,
    broken,
    made_up,
    routers,
    tickets,
    timed,
)

PYDANTIC_PEER = Path(__file__).with_name("pydantic_peer.py")
QUIET_PROMPTFOO = {"PROMPTFOO_DISABLE_TELEMETRY": "1", "PROMPTFOO_DISABLE_UPDATE": "1"}
REQUESTS = """
import asyncio, socket, subprocess, sys

with socket.create_server(("127.0.0.1", 0)) as free:
    port = free.getsockname()[1]
service = subprocess.Popen([sys.executable, "service.py", str(port)], stderr=subprocess.DEVNULL)

async def main():
    import aiohttp

    async def lane():
        for number in numbers:
            async with session.post(f"http://127.0.0.1:{port}/", data=b'{"input": "Question %d"}' % number) as reply:
                await reply.read()

    while socket.socket().connect_ex(("127.0.0.1", port)):
        await asyncio.sleep(0.02)
    numbers = iter(range(20_000))
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as session:
        await asyncio.gather(*(lane() for _ in range(64)))

try:
    asyncio.run(main())
finally:
    service.kill()
"""


@contextmanager
def throttling_model():
    """Answers in 200 ms, and refuses whatever is beyond 16 calls at once."""
    room, refusals = threading.Semaphore(16), []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if admitted := room.acquire(blocking=False):
                time.sleep(0.2)
                room.release()
            else:
                refusals.append(1)
            self.send_response(200 if admitted else 429)
            self.send_header("Retry-After", "1")
            self.end_headers()

        def log_message(self, *args):
            pass

    ThreadingHTTPServer.request_queue_size = 1024
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {"MODEL_URL": f"http://127.0.0.1:{server.server_port}"}, refusals
        server.shutdown()


def promptfoo_command(program, project, texts):
    """Its quickest route: the built-in echo provider, with no app at all. Two providers are the two versions."""
    answer = '{"category": "{{category}}", "priority": "low", "needs_human": false, "summary": {{ text | dump }} }'
    checks = [
        {"type": "is-json"},
        {"type": "is-json", "value": SCHEMA},
        {"type": "javascript", "value": "JSON.parse(output).category === context.vars.category"},
        {"type": "not-icontains-any", "value": ["```", "as an ai"]},
    ]
    config = {
        "prompts": [answer],
        "providers": [{"id": "echo", "label": side} for side in ("baseline", "candidate")],
        "defaultTest": {"assert": checks},
        "tests": [{"vars": {"text": t["input"][:200], "category": t["expected"]["category"]}} for t in tickets(texts)],
    }
    (file := project.scratch / "promptfoo.json").write_text(json.dumps(config))
    quiet = ["--no-cache", "--no-progress-bar", "--no-table", "--no-write", "-j", "64"]
    return [program, "eval", "-c", file, "-o", project.scratch / "out.json", *quiet]


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def table(*heads):
    print(f"\n| {' | '.join(heads)} |\n|---|{'--:|' * (len(heads) - 1)}")


def in_turn(runs, times):
    """The quickest of each. They take turns, since a shared machine's speed drifts."""
    rounds = [[run and run() for run in runs] for _ in range(times)]
    return [timings[0] and min(timings) for timings in zip(*rounds, strict=True)]


def peers(make, options):
    table("Two versions of an instant app", "evalveto", "An earlier evalveto", "pydantic-evals", "promptfoo")
    suites = {"1 case": made_up(1), "10,000 made-up tickets": made_up(10_000), "10,000 Banking77 tickets": banking77()}
    for name, texts in suites.items():
        if not texts:
            continue
        project, times = make(texts, "async", **WHOLE), 15 if len(texts) == 1 else 3
        commands = [
            RUN,
            options.earlier and [options.earlier, *RUN[1:]],
            options.pydantic_evals and [options.pydantic_evals, PYDANTIC_PEER, "async"],
            options.promptfoo and promptfoo_command(options.promptfoo, project, texts),
        ]
        env = QUIET_PROMPTFOO | {"PROMPTFOO_CONFIG_DIR": str(project.scratch)}
        ours, *others = in_turn([command and partial(timed, project, command, env) for command in commands], times)
        cells = (f"{one.seconds:.2f} s ({one.seconds / ours.seconds:.1f}×)" if one else "" for one in others)
        row(name, f"{ours.seconds:.2f} s, {ours.megabytes:.0f} MB", *cells)


def work(make, options):
    table("10,000 cases", "Seconds", "Multiple of the plain run")
    service = make(10_000, "http", **WHOLE)
    runs = {
        "The plain run": partial(timed, make(10_000, **WHOLE), RUN),
        "An HTTP app": partial(timed, service, RUN),
        "Only its requests, with aiohttp and no evalveto": partial(timed, service, [sys.executable, "-c", REQUESTS]),
        "Every case regresses, which takes three times the calls": partial(
            timed, broken(make(10_000, **WHOLE)), RUN, code=1
        ),
    }
    timings = in_turn(runs.values(), 3)
    for name, timing in zip(runs, timings, strict=True):
        row(name, f"{timing.seconds:.2f}", f"{timing.seconds / timings[0].seconds:.1f}×")


def memory(make, options):
    table("Two versions of", "Seconds", "The largest process")
    for name, number, size, sections in [
        ("100,000 short answers, kept whole", 100_000, 0, WHOLE),
        ("10,000 answers of 20 KB, kept whole", 10_000, 20_000, WHOLE),
        ("100 answers of 7 MB, not kept", 100, 7_000_000, {}),
    ]:
        seconds, megabytes, _ = timed(make(number, **sections), RUN, {"SIZE": str(size)})
        row(name, f"{seconds:.1f}", f"{megabytes:.0f} MB")


def pace(make, options):
    """The ideal is the time that the model alone needs."""

    def peer(project, env):
        return timed(project, [options.pydantic_evals, PYDANTIC_PEER, "sync", "64"], env)

    table("500 cases, 200 ms a call, 64 at once", "Seconds", "Multiple of the ideal", "pydantic-evals")
    for app in ("sync", "async", "http", *(["node"] if TSX.exists() else [])):
        project = make(500, app, **WHOLE)
        seconds = timed(project, RUN, SLOW, times=3).seconds
        theirs = f"{peer(project, SLOW).seconds:.2f} s" if options.pydantic_evals and app == "sync" else ""
        row(app, f"{seconds:.2f}", f"{seconds / 3.2:.2f}×", theirs)
    with throttling_model() as (env, refusals):
        seconds = timed(project := make(500, **WHOLE), RUN, env).seconds
        name = f"sync, 429 above 16 at once: {len(refusals)} refusals, none lost"
        theirs = f"{peer(project, env).printed.split()[-1]} of 1,000 lost" if options.pydantic_evals else ""
    row(name, f"{seconds:.2f}", f"{seconds / 12.5:.2f}×", theirs)


def main():
    parts = {part.__name__: part for part in (peers, work, memory, pace)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pydantic-evals", help="an interpreter that has pydantic-evals and jsonschema")
    parser.add_argument("--promptfoo", help="promptfoo's program")
    parser.add_argument("--earlier", help="the program of another version of evalveto")
    parser.add_argument("--only", choices=parts, action="append")
    options = parser.parse_args()
    with routers() as make:
        for name in options.only or parts:
            parts[name](make, options)


if __name__ == "__main__":
    main()
