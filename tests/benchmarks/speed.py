"""evalveto beside its peers, and each of its other paths, in one run.

python -m tests.benchmarks.speed [--pydantic-evals PYTHON] [--promptfoo PROGRAM] [--only peers|paths]

Run it in a network namespace that has only loopback: promptfoo tries to send an event even when told not to.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

from evalveto.core.wording import pluralize as count_of
from tests.benchmarks.workloads import APPS, SCHEMA, router, tickets
from tests.support.github import GitHub
from tests.support.project import EVALVETO

RUN = [*EVALVETO, "run", "--baseline", "HEAD"]
SLOW = {"DELAY": "0.2"}


def timed(project, command, env=None, times=1, warm=False):
    """The least seconds of some runs, the largest process's megabytes, and what was printed."""
    runs = []
    for _ in range(times):
        if not warm:
            shutil.rmtree(project.scratch / "cache", ignore_errors=True)
        with tempfile.TemporaryFile() as printed:
            started = time.perf_counter()
            process = subprocess.Popen(
                command, cwd=project.path, env=project.env | (env or {}), stdout=printed, stderr=printed
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            process.returncode = os.waitstatus_to_exitcode(status)
            printed.seek(0)
            text = printed.read().decode()
        assert process.returncode == 0, text[-2000:]
        runs.append((seconds, usage.ru_maxrss / 1000, text))
    return min(runs)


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


def promptfoo_seconds(program, project, number, times):
    """Its quickest route: the built-in echo provider, with no app at all. Two providers are the two versions."""
    answer = '{"category": "{{category}}", "priority": "low", "needs_human": false, "summary": "{{text}}"}'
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
        "tests": [{"vars": {"text": t["input"], "category": t["expected"]["category"]}} for t in tickets(number)],
    }
    (file := project.scratch / "promptfoo.json").write_text(json.dumps(config))
    quiet = ["--no-cache", "--no-progress-bar", "--no-table", "--no-write", "-j", "64"]
    env = {
        "PROMPTFOO_DISABLE_TELEMETRY": "1",
        "PROMPTFOO_DISABLE_UPDATE": "1",
        "PROMPTFOO_CONFIG_DIR": str(project.scratch),
    }
    return timed(project, [program, "eval", "-c", file, "-o", project.scratch / "out.json", *quiet], env, times)[0]


def beside_peers(make, pydantic_python, promptfoo):
    def pydantic(project, *args, **options):
        return timed(project, [pydantic_python, Path(__file__).with_name("pydantic_peer.py"), *args], **options)

    print("| Two versions of | evalveto | pydantic-evals | promptfoo |\n|---|--:|--:|--:|")
    for number, times in ((1, 7), (10_000, 3), (100_000, 1)):
        project = make(number)
        seconds, megabytes, _ = timed(project, RUN, times=times)
        peers = [
            pydantic(project, "async", times=times)[0] if pydantic_python and number < 100_000 else None,
            promptfoo_seconds(promptfoo, project, number, times // 2) if promptfoo and number < 100_000 else None,
        ]
        cells = " | ".join(f"{peer:.2f} s ({peer / seconds:.1f}×)" if peer else "" for peer in peers)
        print(
            f"| {count_of(number, 'case')}, an instant app | {seconds:.2f} s, {megabytes:.0f} MB | {cells} |",
            flush=True,
        )
    project = make(500)
    seconds = timed(project, RUN, SLOW, times=3)[0]
    peer = f"{pydantic(project, 'sync', '64', env=SLOW)[0]:.2f} s" if pydantic_python else ""
    print(f"| 500 cases, 200 ms a call, sync | {seconds:.2f} s ({seconds / 3.2:.2f}× the ideal) | {peer} | |")
    with throttling_model() as (env, refusals):
        seconds = timed(project, RUN, env)[0]
        ours = f"{seconds:.2f} s ({seconds / 12.5:.2f}× the ideal), {len(refusals)} refusals, none lost"
        peer = f"{pydantic(project, 'sync', '64', env=env)[2].split()[-1]} of 1,000 lost" if pydantic_python else ""
    print(f"| The same, 429 above 16 at once | {ours} | {peer} | |", flush=True)


def other_paths(make):
    def plain(project):
        return RUN

    def after(first, second):
        def command(project):
            for arguments in first:
                timed(project, [*RUN, *arguments], warm=True)
            return [*EVALVETO, *second]

        return command

    shards = [["--shard", f"{part}/2", "--output", f"../{part}.json"] for part in (1, 2)]
    judge = {"more_checks": ["relevance"], "judge": {"python": "own.py:judge", "rubric": "relevance"}}
    raw = {"report": {"include_raw_outputs": True}}
    paths = {
        "Sync app": ({}, plain),
        "Async app": ({"app": "async"}, plain),
        "HTTP app": ({"app": "http"}, plain),
        "A check of the suite's own": ({"more_checks": ["short"]}, plain),
        "A Python judge": (judge, plain),
        "Whole answers in the report": (raw, plain),
        "Second run, baseline cached": ({}, after([[]], RUN[len(EVALVETO) :])),
        "Replay": (raw, after([[]], ["run", "--replay", "reports/latest.json", "--output", "../again.json"])),
        "Merge of two shards": ({}, after(shards, ["merge", "../1.json", "../2.json", "--output", "../merged.json"])),
        "HTML, JUnit and Markdown from a report": (
            raw,
            after(
                [[]],
                ["show", "reports/latest.json", *(f"--{kind}=../out.{kind}" for kind in ("html", "junit", "markdown"))],
            ),
        ),
        "Validate": ({}, after([], ["validate"])),
    }
    print("\n| Path | 10 cases | 10,000 cases |\n|---|--:|--:|")
    for name, (options, command) in paths.items():
        projects = (make(number, **options) for number in (10, 10_000))
        cells = " | ".join(f"{timed(project, command(project), warm=True)[0]:.2f} s" for project in projects)
        print(f"| {name} | {cells} |", flush=True)
    print("\n| 500 cases, 200 ms a call | Seconds | Of the ideal |\n|---|--:|--:|")
    for app in ("async", "http", "command"):
        seconds = timed(make(500, app), RUN, SLOW)[0]
        print(f"| {app} | {seconds:.2f} | {seconds / 3.2:.2f}× |", flush=True)
    if shutil.which("node"):
        project = make(500, "node")
        timed(project, [*RUN, "--case", "t0"])  # fetches the loader, which a project's own tsx would spare it
        seconds = timed(project, [*RUN, "--no-cache"], SLOW, warm=True)[0]
        print(f"| node, in TypeScript | {seconds:.2f} | {seconds / 3.2:.2f}× |", flush=True)
    seconds = bare_commands(make(1))
    print(f"| the same commands without evalveto | {seconds:.2f} | {seconds / 3.2:.2f}× |")


def interfaces(make):
    """A pull request on the GitHub stand-in: fetch, guard, run, page, upload and comment."""
    print("\n| Interface | 10 cases | 10,000 cases |\n|---|--:|--:|")

    def pull_request_seconds(number, container):
        project = make(number)
        with GitHub(project.scratch / "github") as github:
            github.push(project)
            project.write("NOTES.md", "A harmless change.")
            project.commit()
            job = github.job(pull=github.open_pull(project))
            started = time.perf_counter()
            assert job.run(container=container).code == 0
            return time.perf_counter() - started

    ways = {"The action, by entrypoint.py": False}
    ways |= {"The action in its image, with buildah's start": True} if "EVALVETO_TEST_IMAGE" in os.environ else {}
    for name, container in ways.items():
        print(f"| {name} | " + " | ".join(f"{pull_request_seconds(n, container):.2f} s" for n in (10, 10_000)) + " |")


def bare_commands(project):
    """The command app's processes alone, 64 at a time, with nothing of evalveto."""

    def call(_):
        subprocess.run(
            APPS["command"]["command"],
            cwd=project.path,
            env=project.env | SLOW,
            input=b'{"input": "a"}',
            capture_output=True,
            check=True,
        )

    started = time.perf_counter()
    with ThreadPoolExecutor(64) as pool:
        list(pool.map(call, range(1000)))
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pydantic-evals", help="an interpreter that has pydantic-evals and jsonschema")
    parser.add_argument("--promptfoo", help="promptfoo's program")
    parser.add_argument("--only", choices=["peers", "paths"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folders = (Path(scratch, str(number)) for number in count())

        def make(*args, **settings):
            return router(next(folders), *args, **settings)

        if options.only != "paths":
            beside_peers(make, options.pydantic_evals, options.promptfoo)
        if options.only != "peers":
            other_paths(make)
            interfaces(make)


if __name__ == "__main__":
    main()
