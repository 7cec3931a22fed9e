"""Past a limit comes a clear refusal, within a cap on memory and processor time."""

import resource
import subprocess

import pytest

from tests.support.project import EVALVETO
from tests.support.tickets import cases


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (1_000_000_000,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (40,) * 2)


def too_large_a_file(file):
    with file.open("wb") as stream:
        stream.truncate(5_000_000_000)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (too_large_a_file, "500 MB"),
        (lambda file: file.write_text('{"input": "' + "x" * 9_000_000 + '"}'), "8 MB"),
        (lambda file: file.write_text('{"input": ' + "[" * 1_000_000), "100 levels"),
        (lambda file: file.write_text("".join(f'{{"id": "{at}", "input": 1}}\n' for at in range(500_001))), "500,000"),
    ],
    ids=["file", "case", "nesting", "count"],
)
def test_a_suite_past_a_limit_is_refused(project, spoil, cause):
    project.suite(cases(1))
    spoil(project.path / "evals/cases.jsonl")
    done = subprocess.run(
        [*EVALVETO, "run"], cwd=project.path, env=project.env, capture_output=True, text=True, preexec_fn=capped
    )
    assert done.returncode == 2
    assert "cases.jsonl" in done.stderr
    assert cause in done.stderr
