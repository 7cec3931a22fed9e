"""Each kind of run through each interface, on real text: python -m tests.benchmarks.interfaces

It needs EVALVETO_TEST_DATA and what .ci/run installs. The image's column needs EVALVETO_TEST_IMAGE.
"""

import os
import shutil
import sys
import tempfile
from contextlib import closing
from itertools import count
from pathlib import Path

from tests.benchmarks.assistant import Assistant, passage
from tests.benchmarks.workloads import timed
from tests.support import container, frameworks
from tests.support.components import TOOLS
from tests.support.project import EVALVETO
from tests.support.providers import Answer, Model

SMALL, JUDGE_SECONDS = 10, 0.5
PAIRWISE = {"judge": {"provider": "openai", "model": "gpt-4o-mini-2024-07-18", "pairwise": True}}
PYTEST = [sys.executable, "-m", "pytest", "-q"]
# With the app, the size of the large suite, more of the config, and whether an earlier run has filled the cache.
KINDS = {
    "A Python function": ("python", 5000, {}, False),
    "A TypeScript function": ("typescript", 5000, {}, False),
    "A service that streams each word": ("service", 1000, {}, False),
    "OpenAI's Python SDK, streaming": ("python sdk", 300, {}, False),
    "The same, with its replies in the cache": ("python sdk", 300, {}, True),
    "The pairwise judge, on every case": ("python", 500, PAIRWISE, False),
}


def behaviour(call):
    """Only the app streams."""
    return passage(call.text) if call.stream else Answer('{"reason": "Alike.", "winner": "tie"}', delay=JUDGE_SECONDS)


def in_the_image(project, words, warm):
    """Without the container's own start. The app's interpreters and packages are mounted from this machine."""
    if not warm:
        shutil.rmtree(project.scratch / "cache", ignore_errors=True)
    folders = {project.scratch, TOOLS.resolve(), sys.prefix, sys.base_prefix}
    script = 'TIMEFORMAT=%R; time /usr/local/bin/evalveto "$@"'
    done = container.run_image(
        mounts={folder: folder for folder in folders},
        env=project.env,
        workdir=project.path,
        command=["/bin/bash", "-c", script, "-", *words],
    )
    assert done.code == 0, done.text
    return float(done.stderr.split()[-1])


def row(project, app, warm):
    options = {"baseline": project.first} | ({"python": str(frameworks.python())} if "sdk" in app else {})
    words = [f"--{name}={value}" for name, value in options.items()]

    def seconds(*command):
        return timed(project, command, times=3 if len(project.inputs) == SMALL else 1, warm=warm).seconds

    if warm:
        timed(project, [*EVALVETO, "run", *words])
    yield f"{seconds(*EVALVETO, 'run', *words):.2f}"
    call = f"import evalveto; assert evalveto.run(**{options}).verdict == 'passed'"
    yield f"{seconds(sys.executable, '-c', call):.2f}"
    ours = seconds(*PYTEST, "--evalveto=evals/config.yaml", f"--evalveto-args={' '.join(words)}")
    empty = project.scratch / "test_nothing.py"
    empty.write_text(f"import pytest\n@pytest.mark.parametrize('n', range({len(project.inputs)}))\ndef test(n): pass\n")
    yield f"{ours:.2f} ({timed(project, [*PYTEST, empty], warm=True).seconds:.2f})"
    yield f"{in_the_image(project, ['run', *words], warm):.2f}" if "EVALVETO_TEST_IMAGE" in os.environ else ""


def main():
    print("| Seconds for | Cases | Command line | Python | pytest | Image |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch, closing(Model(behaviour)) as model:
        folders = (Path(scratch, str(number)) for number in count())
        for name, (app, large, sections, warm) in KINDS.items():
            for size in (SMALL, large):
                project = Assistant(next(folders), size, app, **sections)
                project.env |= model.env
                if sections:
                    project.change("You said:")
                print(f"| {name * (size == SMALL)} | {size:,} | {' | '.join(row(project, app, warm))} |", flush=True)


if __name__ == "__main__":
    main()
