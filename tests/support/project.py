"""A user's repository in a scratch folder, driven through the real command line."""

import contextlib
import json
import os
import pty
import select
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from evalveto.run.record.folder import CI_VARIABLES
from tests.support import warm

REPOSITORY = Path(__file__).parents[2]
EVALVETO = [sys.executable, "-P", "-m", "evalveto"]
GIT_ENV = {
    "GIT_AUTHOR_NAME": "test",
    "GIT_AUTHOR_EMAIL": "test@example.com",
    "GIT_COMMITTER_NAME": "test",
    "GIT_COMMITTER_EMAIL": "test@example.com",
    "GIT_CONFIG_GLOBAL": os.devnull,
}
# What a test's child process must not learn from the machine that runs the tests.
FOREIGN_PREFIXES = ("GITHUB_", "ACTIONS_", "RUNNER_", "INPUT_", "OPENAI_", "ANTHROPIC_", "AZURE_", "EVALVETO_")


def public_data(name):
    """A path in the public test data; skips the test where there is none."""
    folder = os.environ.get("EVALVETO_TEST_DATA")
    if not folder:
        pytest.skip("EVALVETO_TEST_DATA is not set")
    return Path(folder).resolve() / name


@dataclass
class Result:
    code: int
    stdout: str
    stderr: str
    report: dict | None

    @property
    def text(self):
        return self.stdout + self.stderr

    @property
    def rules(self):
        return [reason["rule"] for reason in self.report["reasons"]]

    def case(self, case_id):
        return next(case for case in self.report["cases"] if case["id"] == case_id)

    def attempt(self, case_id, side="candidate"):
        return self.case(case_id)[side]["attempts"][0]

    def failures(self, case_id, side="candidate"):
        """Each failed check's name, and its detail."""
        checks = self.attempt(case_id, side)["checks"]
        return {check["name"]: check["detail"] for check in checks if check["status"] == "failed"}


class Project:
    def __init__(self, scratch):
        self.scratch = scratch  # outside the repository
        self.path = scratch / "repo"
        self.path.mkdir(parents=True)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN_PREFIXES)}
        self.env |= GIT_ENV | {"EVALVETO_CACHE_DIR": str(scratch / "cache"), "COLUMNS": "200", "NO_COLOR": "1"}
        self.env = {name: value for name, value in self.env.items() if name not in CI_VARIABLES}
        self.state = scratch.with_name(f"{scratch.name}-state")  # apart, since its record holds what `scratch` may not
        self.env["XDG_STATE_HOME"] = str(self.state)
        self.git("init", "-q", "-b", "main")
        self.write(".gitignore", "reports/\n__pycache__/\n")

    def git(self, *args):
        done = subprocess.run(["git", *args], cwd=self.path, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, name, content):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return file

    def suite(self, cases, **sections):
        """Write evals/config.yaml and evals/cases.jsonl. The app is `app.py`'s `answer` unless `app` says otherwise."""
        config = {"app": {"python": "app:answer"}} | sections
        config["suite"] = {"version": 1, "case_files": ["cases.jsonl"]} | sections.get("suite", {})
        self.write("evals/config.yaml", yaml.safe_dump(config, allow_unicode=True, sort_keys=False).encode())
        self.write("evals/cases.jsonl", "".join(json.dumps(c, ensure_ascii=False) + "\n" for c in cases).encode())

    def answers(self, by_input):
        """Write an app that looks its answer up."""
        self.write("app.py", f"ANSWERS = {by_input!r}\n\ndef answer(text):\n    return ANSWERS[text]\n".encode())

    def commit(self, message="change"):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def cli(self, *args, env=None, stdin=""):
        done = warm.run([*EVALVETO, *map(str, args)], self.path, self.env | (env or {}), stdin.encode())
        return Result(done.returncode, done.stdout.decode(), done.stderr.decode(), None)

    def at_a_terminal(self, *args, env=None, typed="", program=EVALVETO):
        """What a command puts on a pseudo-terminal. `typed` waits there for its questions."""
        ours, theirs = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        with subprocess.Popen(
            [*program, *map(str, args)], cwd=self.path, env=self.env | (env or {}), **streams
        ) as process:
            os.close(theirs)
            os.write(ours, typed.encode())
            screen = b""
            with contextlib.suppress(OSError):  # it has closed the terminal
                while select.select([ours], [], [], 120)[0] and (more := os.read(ours, 65536)):
                    screen += more
            os.close(ours)
        return Result(process.returncode, screen.decode().replace("\r\n", "\n"), "", None)

    def run(self, *args, env=None, command="run", output="report.json"):
        """Run a command that writes a report, and read it."""
        file = self.scratch / output
        file.unlink(missing_ok=True)
        result = self.cli(command, *args, "--output", file, env=env)
        result.report = json.loads(file.read_bytes()) if file.exists() else None
        return result
