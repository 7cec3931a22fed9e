"""One job as the runner sets it up for a container action, and what the runner would make of its output."""

import json
import os
import re
import subprocess
import sys
from typing import NamedTuple
from urllib.parse import unquote

import yaml

from tests.support.container import run_image
from tests.support.project import FOREIGN_PREFIXES, GIT_ENV, REPOSITORY, Result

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
        variables = self.env | (env or {}) | self._inputs(inputs or {})
        if container:
            inside = {name: value.replace(str(self.folder), "/github") for name, value in variables.items()}
            result = run_image(mounts={self.folder / name: f"/github/{name}" for name in FOLDERS}, env=inside)
        else:
            host = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN_PREFIXES)}
            command = [sys.executable, "-I", REPOSITORY / "entrypoint.py"]
            variables = host | GIT_ENV | variables
            done = subprocess.run(command, cwd=self.workspace, env=variables, capture_output=True)
            result = Result(done.returncode, done.stdout.decode(), done.stderr.decode(), None)  # keeps a lone CR
        if path := self.outputs.get("report-path"):
            result.report = json.loads((self.workspace / path).read_bytes())
        return result

    def _inputs(self, given):
        """As the runner does, give every input in action.yml a value: the step's, its default, or nothing."""
        declared = yaml.safe_load((REPOSITORY / "action.yml").read_bytes())["inputs"]
        assert set(given) <= set(declared), "action.yml has no such input"
        values = {name: spec.get("default", "") for name, spec in declared.items()} | given
        texts = {name: json.dumps(value) if isinstance(value, bool) else str(value) for name, value in values.items()}
        return {
            f"INPUT_{name.upper()}": text.replace("${{ github.token }}", self.token) for name, text in texts.items()
        }
