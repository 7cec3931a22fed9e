"""Each path through evalveto, small and large: python -m tests.benchmarks.paths"""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from tests.benchmarks.workloads import APPS, RUN, SLOW, WHOLE, routers, timed
from tests.support.github import GitHub
from tests.support.project import EVALVETO


def commands(make):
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
    paths = {
        "Sync app": ({}, plain),
        "Async app": ({"app": "async"}, plain),
        "HTTP app": ({"app": "http"}, plain),
        "A check of the suite's own": ({"more_checks": ["short"]}, plain),
        "A Python judge": (judge, plain),
        "Whole answers in the report": (WHOLE, plain),
        "Second run, baseline cached": ({}, after([[]], RUN[1:])),
        "Replay": (WHOLE, after([[]], ["run", "--replay", "reports/latest.json", "--output", "../again.json"])),
        "Merge of two shards": ({}, after(shards, ["merge", "../1.json", "../2.json", "--output", "../merged.json"])),
        "HTML, JUnit and Markdown from a report": (
            WHOLE,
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
    with routers() as make:
        commands(make)
        interfaces(make)
        ours, bare = timed(make(500, "command"), RUN, SLOW).seconds, bare_commands(make(1))
        print(f"\n500 cases of a command that takes 200 ms: {ours:.2f} s. Its processes alone: {bare:.2f} s.")


if __name__ == "__main__":
    main()
