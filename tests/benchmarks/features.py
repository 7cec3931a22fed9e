"""Other commands, the action and the SDKs, beside their floors: python -m tests.benchmarks.features [GROUP ...]

It needs EVALVETO_TEST_DATA and what .ci/run installs. The image's rows need EVALVETO_TEST_IMAGE.
"""

import os
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from unittest import mock

from tests.benchmarks.assistant import Assistant, inputs, passage
from tests.benchmarks.workloads import RUN, timed
from tests.support import container, frameworks
from tests.support.github import ALWAYS, GitHub
from tests.support.logs import as_lines
from tests.support.project import EVALVETO
from tests.support.providers import Model

SMALL = 10
GITHUB_SECONDS = 0.1
PLAIN = "The plain run"


def seconds(project, command, code=0, **options):
    times = 3 if len(project.inputs) == SMALL else 1
    return timed(project, command, code=code, times=times, **options).seconds


def commands(make):
    project = make()
    plain = seconds(project, RUN)
    project.accept()
    base = project.change("You said:")
    project.change("You asked:", breaks=True)
    refs = [f"--ref={ref}" for ref in (project.first, base, "HEAD")]
    yield "`compare` of three commits", PLAIN, seconds(project, [*EVALVETO, "compare", *refs]), plain
    yield "`run --base` with three sides", PLAIN, seconds(project, [*EVALVETO, "run", "--base", base], 1), plain

    loading = "`validate`", seconds(project, [*EVALVETO, "validate"])
    last = f"q{len(project.inputs) - 1}"
    for name, words in {"`show --case`": ["show", "--case", last], "`review`": ["review"]}.items():
        yield name, loading[0], seconds(project, [*EVALVETO, *words]), loading[1]
    project.write("log.jsonl", as_lines({"input": text} for text in inputs(10 * len(project.inputs))))
    ours = seconds(project, [*EVALVETO, "from-logs", "log.jsonl"])
    yield "`from-logs`, with ten lines a case", loading[0], ours, loading[1]


def models(make):
    """The two versions ask the same, so they share each reply."""
    with closing(Model(lambda call: passage(call.text))) as model:
        for name, app, alone, options in (
            ("OpenAI's Python SDK", "python sdk", [frameworks.python(), "sdk.py"], ["--python", frameworks.python()]),
            ("The AI SDK", "node sdk", [frameworks.node(), "sdk.mjs", "alone"], []),
        ):
            project = make(app)
            project.env |= model.env
            ours = timed(project, [*RUN, *options]).seconds
            yield f"{name}, streaming", "One version by itself", ours, timed(project, alone).seconds


def action(make):
    project = make()
    plain = seconds(project, RUN)
    project.accept()
    with GitHub(project.scratch / "github") as github:
        github.before("", partial(time.sleep, GITHUB_SECONDS), times=ALWAYS)
        github.push(project)
        project.change("You said:")
        pull = github.open_pull(project)
        ways = {"The action": False} | (
            {"The action in its image": True} if "EVALVETO_TEST_IMAGE" in os.environ else {}
        )
        for name, is_inside in ways.items():
            github.cache.clear()
            pull.comments.clear()
            called, ended = stamped(github.job(pull=pull), is_inside)
            yield f"{name}, to its first call", None, called, None
            yield f"{name}, a whole pull request", PLAIN, ended, plain

        for opening in ("You asked:", "You told us:"):  # the first push breaks the branch
            project.change(opening, breaks=True)
            github.push(project)
            _, ended = stamped(github.job(), code=1)
        yield "A push to a red branch", PLAIN, ended, plain


def stamped(job, is_inside=False, code=0):
    """The seconds to the app's first call, and to the end. A container's own start is left out."""
    folder = job.env["STAMPS"] = job.env["RUNNER_TEMP"]
    if is_inside:
        stamping = ["bash", "-c", ': >$STAMPS/began; "$@"; code=$?; : >$STAMPS/ended; exit $code', "-"]
        with mock.patch.object(container, "image_entrypoint", return_value=stamping + container.image_entrypoint()):
            result = job.run(container=True)
    else:
        Path(folder, "began").touch()
        result = job.finish(job.start())
        Path(folder, "ended").touch()
    assert result.code == code, result.text
    began, called, ended = (Path(folder, name).stat().st_mtime for name in ("began", "called", "ended"))
    return called - began, ended - began


GROUPS = {commands: 5000, action: 5000, models: 300}


def main(names):
    print(f"| Feature | Its floor, in brackets | Seconds for {SMALL} cases | Cases | Seconds |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        folders = (Path(scratch, str(number)) for number in count())
        for group, large in GROUPS.items():
            rows = defaultdict(list)
            for size in (SMALL, large) if group.__name__ in names or not names else ():
                for name, floor, ours, least in group(lambda *a, n=size, **k: Assistant(next(folders), n, *a, **k)):
                    rows[name, floor or ""].append(f"{ours:.2f}" + (f" ({least:.2f})" if least else ""))
            for (name, floor), (small, big) in rows.items():
                print(f"| {name} | {floor} | {small} | {large:,} | {big} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
