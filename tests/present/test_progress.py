"""Progress in a terminal, in one that hangs up, and in a log."""

import json
import os
import pty
import re
import subprocess
from contextlib import suppress

import pytest

from tests.support.project import EVALVETO

APP = "import time\n\ndef answer(text):\n    time.sleep(0.15)\n    return {'a': 1}\n"


@pytest.fixture
def slow(project):
    project.suite([{"input": str(number), "checks": ["json_only"]} for number in range(3)])
    project.write("app.py", APP)
    return project


def in_terminal(project):
    """A run whose stderr is a terminal, and that terminal's screen."""
    screen, terminal = pty.openpty()
    command = [*EVALVETO, "run", "--concurrency", "1"]
    env = project.env | {"TERM": "xterm"}
    process = subprocess.Popen(command, cwd=project.path, env=env, stdout=subprocess.DEVNULL, stderr=terminal)
    os.close(terminal)
    return process, os.fdopen(screen, "rb", buffering=0)


def test_a_terminal_gets_a_bar_that_is_wiped_at_the_end(slow):
    process, screen = in_terminal(slow)
    drawn = b""
    with screen, suppress(OSError):  # how Linux ends a terminal's output
        while more := screen.read(4096):
            drawn += more
    assert process.wait() == 0
    assert re.search("Running.*━.*2/3", drawn.decode())
    assert drawn.endswith(b"\x1b[2K")


def test_a_terminal_that_hangs_up_does_not_cost_the_report(slow):
    process, screen = in_terminal(slow)
    with screen:
        drawn = b""
        while b"Running" not in drawn:
            drawn += screen.read(4096)
    assert process.wait() == 0
    assert json.loads((slow.path / "reports/latest.json").read_bytes())["verdict"] == "passed"


def test_a_log_gets_plain_lines_without_the_cost_of_rich(slow):
    result = slow.cli("run", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "Running: 0/3\n" in result.stderr
    assert "\x1b" not in result.stderr
    imported = re.findall(r"\| +([\w.]+)$", result.stderr, re.MULTILINE)
    assert ("click" in imported, "rich" in imported) == (True, False)
