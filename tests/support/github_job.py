"""One job as the runner sets it up for a container action, and what the runner would make of its output."""

import json
import os
import re
import subprocess
import sys
from typing import NamedTuple
from urllib.parse import unquote

import yaml

from tests.support import warm
from tests.support.container import run_image
from tests.support.project import FOREIGN_PREFIXES, GIT_ENV, REPOSITORY, Result

ENTRY_POINT = REPOSITORY / "entrypoint.py"
FOLDERS = ("workspace", "home", "workflow", "file_commands", "runner_temp")


class Command(NamedTuple):
    name: str
    properties: dict
    data: str


def commands(log):
    """The workflow commands that the runner would find in a log, in either syntax."""

    def unescape(text, codes):
        return re.sub(f"%(?:{codes})", lambda code: unquote(code[0]), text)

    found = []
    for line in re.split("\r\n|\r|\n", log):
        if match := re.match(r"\s*::(.*?)(?: (.*?))??::(.*)", line) or re.search(r"##\[([^\] ]*) ?(.*?)\](.*)", line):
            pairs = (pair.partition("=") for pair in (match[2] or "").split(",") if pair)
            properties = {key: unescape(value, "25|0D|0A|3A|2C") for key, _, value in pairs}
            found.append(Command(match[1], properties, unescape(match[3], "25|0D|0A")))
    return found


class Job:
    def __init__(self, folder, variables, payload, token):
        self.folder, self.workspace, self.token = folder, folder / "workspace", token
        self.matrix = None
        for name in FOLDERS:
            (folder / name).mkdir(parents=True)
        (folder / "workflow/event.json").write_text(json.dumps(payload))
        (folder / "file_commands/output").touch()
        (folder / "file_commands/summary").touch()
        self.env = variables | {
            "HOME": f"{folder}/home",
            "GITHUB_WORKSPACE": f"{folder}/workspace",
            "GITHUB_EVENT_PATH": f"{folder}/workflow/event.json",
            "GITHUB_OUTPUT": f"{folder}/file_commands/output",
            "GITHUB_STEP_SUMMARY": f"{folder}/file_commands/summary",
            "RUNNER_TEMP": f"{folder}/runner_temp",
        }

    @property
    def outputs(self):
        text = (self.folder / "file_commands/output").read_bytes().decode()
        entries = re.finditer(r"^([^=<\n]+)(?:=([^\n]*)|<<([^\n]+)\n(.*?)\n\3)$", text, re.MULTILINE | re.DOTALL)
        return {entry[1]: entry[4] if entry[3] else entry[2] for entry in entries}

    @property
    def summary(self):
        return (self.folder / "file_commands/summary").read_bytes().decode()

    def run(self, inputs=None, env=None, *, container=False):
        """Run the action by entrypoint.py, or in the built image. `inputs` are a step's `with`.

        The result's report is the file that the output `report-path` names.
        """
        if not container:
            done = warm.run([sys.executable, "-I", ENTRY_POINT], self.workspace, self._variables(inputs, env))
            return self._with_report(Result(done.returncode, done.stdout.decode(), done.stderr.decode(), None))
        variables = self.env | (env or {}) | self._inputs(inputs or {})
        inside = {name: value.replace(str(self.folder), "/github") for name, value in variables.items()}
        mounts = {self.folder / name: f"/github/{name}" for name in FOLDERS}
        return self._with_report(run_image(mounts=mounts, env=inside))

    def start(self, inputs=None, env=None, options=()):
        """`options` are the interpreter's."""
        command, pipe = [sys.executable, "-I", *options, ENTRY_POINT], subprocess.PIPE
        return subprocess.Popen(command, cwd=self.workspace, env=self._variables(inputs, env), stdout=pipe, stderr=pipe)

    def finish(self, process):
        out, err = process.communicate()
        return self._with_report(Result(process.returncode, out.decode(), err.decode(), None))  # keeps a lone CR

    def _variables(self, inputs, env):
        host = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN_PREFIXES)}
        return host | GIT_ENV | self.env | (env or {}) | self._inputs(inputs or {})

    def _with_report(self, result):
        if path := self.outputs.get("report-path"):
            result.report = json.loads((self.workspace / path).read_bytes())
        return result

    def _inputs(self, given):
        """As the runner does, give every input in action.yml a value: the step's, its default, or nothing."""
        declared = yaml.safe_load((REPOSITORY / "action.yml").read_bytes())["inputs"]
        assert set(given) <= set(declared), "action.yml has no such input"
        values = {name: spec.get("default", "") for name, spec in declared.items()} | given
        texts = {name: json.dumps(value) if isinstance(value, bool) else str(value) for name, value in values.items()}
        expressions = {"${{ github.token }}": self.token, "${{ toJSON(matrix) }}": json.dumps(self.matrix, indent=2)}
        return {f"INPUT_{name.upper()}": expressions.get(text, text) for name, text in texts.items()}
