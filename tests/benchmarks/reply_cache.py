"""A pull request that adds ten replies to a cache that is nearly empty, and to one of 100,000.

python -m tests.benchmarks.reply_cache

The action's runs use the stand-in for GitHub, on loopback, so the bytes say more than the seconds.
"""

import os
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from evalveto.call.model.packed import Packed, pack
from evalveto.call.model.replies import Replies, Reply, Slot
from tests.benchmarks.workloads import RUN, timed
from tests.support.asking import Asking
from tests.support.github import GitHub
from tests.support.github_job import ENTRY_POINT
from tests.support.project import Project
from tests.support.providers import Model

CHANGED = "return json.loads(chat(text, 'Be brief.' if text.endswith('0') else 'Label it.'))"
# A child's peak memory starts from its parent's, and this process holds the whole cache.
APART = """
import resource, subprocess, sys
subprocess.run(sys.argv[2:], cwd=sys.argv[1], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def fill(replies, number):
    """Each takes about 1 KB."""
    for _ in range(number):
        reply = Reply(time.time(), 200, [], os.urandom(900), 1, 1, 0, None)
        replies.put(Slot(os.urandom(16), os.urandom(32)), reply, for_this_run=False)


def locally(asking, github, number):
    project = asking.project
    timed(project, RUN)
    with closing(Replies(project.scratch / "cache/replies/replies.sqlite")) as replies:
        fill(replies, number)
    asking.app(CHANGED)
    return timed(project, RUN, warm=True), 0, 0


def in_the_action(asking, github, number):
    def run(job):
        command = [sys.executable, "-c", APART, job.workspace, sys.executable, "-I", ENTRY_POINT]
        timing = timed(asking.project, command, job.env | job._inputs({}))
        return timing._replace(megabytes=int(timing.printed.split()[-1]) / 1000)

    github.push(asking.project)
    run(github.job())
    stored = next(entry for entry in github.cache if "-replies-" in entry.key)
    with closing(Replies()) as replies:
        fill(replies, number)
        stored.data = pack([*Packed(stored.data), *replies.rows()])
    asking.app(CHANGED)
    asking.project.commit()
    job, known = github.job(pull=github.open_pull(asking.project)), len(github.cache)
    return run(job), len(stored.data), sum(len(entry.data) for entry in github.cache[known:])


def main():
    print("| Where | Replies | Seconds | Memory | Restored | Saved |\n|---|--:|--:|--:|--:|--:|")
    for name, measure in {"Locally": locally, "In the action": in_the_action}.items():
        for number in (100, 100_000):
            with tempfile.TemporaryDirectory() as folder, closing(Model()) as model, GitHub(Path(folder)) as github:
                asking = Asking(Project(Path(folder, "project")), model)
                asking.start(size=100)
                timing, *moved = measure(asking, github, number - 100)
                assert len(model.calls) == 110
            cells = " | ".join(f"{size / 1e6:.2f} MB" if size else "" for size in moved)
            print(f"| {name} | {number:,} | {timing.seconds:.2f} | {timing.megabytes:.0f} MB | {cells} |", flush=True)


if __name__ == "__main__":
    main()
