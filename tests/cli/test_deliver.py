"""A command that fails leaves no earlier run's verdict in its outputs, and removes nothing else."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.project import EVALVETO, Project

FILES = ("out/report.json", "out/comment.md", "out/page.html", "out/junit.xml")
OUTPUTS = [f"--{form}={file}" for form, file in zip(("output", "markdown", "html", "junit"), FILES, strict=True)]
LATEST = "reports/latest.json"
CASES = [{"id": "a", "input": "a", "checks": ["json_only"]}]
BASE = "suite: {case_files: [cases.jsonl]}\n"


@pytest.fixture(scope="module")
def passed(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("passed"))
    project.suite(CASES, report={"include_raw_outputs": True})
    project.answers({"a": '{"a": 1}'})
    project.commit()
    assert project.cli("run", *OUTPUTS).code == 0
    project.write(LATEST, (project.path / FILES[0]).read_bytes())
    return project


@pytest.fixture
def green(passed, project):
    """A project with the outputs of a run that passed."""
    shutil.copytree(passed.path, project.path, dirs_exist_ok=True)
    return project


def left(project, files=(*FILES, LATEST)):
    return [file for file in files if (project.path / file).exists()]


@pytest.mark.parametrize(
    "arguments",
    [
        ("run", "--profile", "no-such-profile"),
        ("run", "--concurrency", "0"),
        ("run", "--no-such-option"),
        ("run", "--suite", "no-such-suite"),
        ("accept", "no-such-ref"),
        ("merge", "no-such-shard.json"),
    ],
    ids=" ".join,
)
def test_exit_2_leaves_no_output(green, arguments):
    assert green.cli(*arguments, *OUTPUTS).code == 2
    assert left(green) == [LATEST]


def test_show_and_drill_leave_none_either(green):
    assert green.cli("show", "no-such-report.json", *OUTPUTS[1:]).code == 2
    green.cli("drill", "--report", FILES[0], "--output", "drill.json")
    assert left(green, ["drill.json"])
    assert green.cli("drill", "--profile", "no-such-profile", "--output", "drill.json").code == 2
    assert left(green, [*FILES, "drill.json"]) == [FILES[0]]


def test_a_kill_leaves_no_output(green):
    green.write("app.py", "import os\n\ndef answer(text):\n    os.kill(int(open('pid').read()), 9)\n    os._exit(0)\n")
    command = ["sh", "-c", 'echo $$ > pid; exec "$@"', "sh", *EVALVETO, "run", *OUTPUTS[1:]]
    done = subprocess.run(command, cwd=green.path, env=green.env | {"TMPDIR": str(green.scratch)})
    assert (done.returncode, left(green)) == (-signal.SIGKILL, [FILES[0]])


@pytest.mark.parametrize(
    ("config", "report"),
    [
        pytest.param(BASE + "app: {python: 'app:answer'}\nthresholds: {odd: {minimum: 1}}", LATEST, id="no metric"),
        pytest.param("suite: [", LATEST, id="no YAML"),
        pytest.param(None, LATEST, id="no config"),
        pytest.param("app: {root: ., reply: {output: said}}\nsuite: [", f"evals/{LATEST}", id="own root"),
        pytest.param("typo: 1\nreport:\n  # output: a.json\n  output: 'b c.json' # here", "b c.json", id="own output"),
    ],
)
def test_a_broken_suite_leaves_no_report_in_its_default_place(green, config, report):
    for file in (report, "a.json"):
        green.write(file, (green.path / FILES[0]).read_bytes())
    green.write("evals/config.yaml", config) if config else (green.path / "evals/config.yaml").unlink()
    assert green.cli("run").code == 2
    assert left(green, [report, "a.json"]) == ["a.json"]
    assert left(green, [LATEST]) == [LATEST] * (report != LATEST)


def test_so_does_the_suite_that_init_writes(project):
    project.write("app.py", "def answer(text):\n    return {'category': 'other'}\n")
    assert (project.cli("init", "--app", "app:answer").code, project.cli("run").code) == (0, 0)
    assert left(project, [f"evals/{LATEST}"])
    with (project.path / "evals/config.yaml").open("a") as config:
        config.write("\tbroken: [")
    assert (project.cli("run").code, left(project, [f"evals/{LATEST}"])) == (2, [])


@pytest.mark.parametrize(
    "arguments",
    [
        ("run", "--help"),
        ("run", "--suite", "another-suite"),
        ("run", "--replay", LATEST, "--profile", "no-such-profile"),
        ("run", f"--replay=./{LATEST}", "--output", LATEST, "--profile", "no-such-profile"),
        ("run", "--repaly", LATEST),
        ("merge", LATEST, "no-such-shard.json", "--output", LATEST),
    ],
    ids=" ".join,
)
def test_an_input_or_another_suites_report_stays(green, arguments):
    assert green.cli(*arguments).code == (0 if "--help" in arguments else 2)
    assert (green.path / LATEST).read_bytes() == (green.path / FILES[0]).read_bytes()


def test_a_replay_replaces_the_report_that_it_read(green):
    assert green.cli("run", "--replay", LATEST).code == 0
    assert json.loads((green.path / LATEST).read_bytes())["run"]["replay"]


def test_a_link_a_stream_and_a_file_that_isnt_ours_stay(green):
    (green.path / "link").symlink_to(FILES[0])
    (green.path / "to-stdout").symlink_to("/dev/stdout")
    os.mkfifo(green.path / "pipe")
    notes = green.write("notes.md", "## Notes\n\n## ✅ Evals passed\n")
    command = [*EVALVETO, "run", "--output=link", "--markdown=notes.md", "--html=pipe", "--junit=to-stdout", "--tag=x"]
    with (green.path / FILES[3]).open("ab") as log:
        assert subprocess.run(command, cwd=green.path, env=green.env, stdout=log).returncode == 2
    assert left(green) == [*FILES[1:], LATEST]
    assert notes.read_text("utf-8").startswith("## Notes")
    assert (green.path / "pipe").is_fifo()
    assert green.cli("run", "--output=link", "--junit=to-stdout").stdout.startswith("<?xml")
    assert (green.path / "link").is_symlink()
    assert left(green, FILES[:1])


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="this system has no device that is always full")
def test_a_full_disk_names_the_file_and_the_results_still_show(green):
    (green.path / "full.json").symlink_to("/dev/full")
    result = green.cli("run", "--output=full.json", *OUTPUTS[1:])
    assert (result.code, left(green)) == (3, [FILES[0], LATEST])
    assert "error: full.json: can't be written: No space left on device" in result.stderr
    assert "1 case" in result.stdout


def test_a_file_that_fits_only_in_part_is_named_and_absent(green):
    command = ["sh", "-c", 'ulimit -f 32; exec "$@"', "sh", *EVALVETO, "show", LATEST, *OUTPUTS[2:]]
    done = subprocess.run(command, cwd=green.path, env=green.env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (3, "error: out/page.html: can't be written: File too large\n")
    assert sorted(file.name for file in (green.path / "out").iterdir()) == ["comment.md", "report.json"]
