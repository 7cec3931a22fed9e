"""The files that `init` writes."""

import json
import re
from collections.abc import Sequence
from typing import Any

import yaml

ACTION = "OWNER/evalveto@v1"
EDITOR_FOLDER = ".editor"

_CONFIG = """\
# yaml-language-server: $schema={editor}/config.schema.json
# Paths count from this folder. `evalveto validate` checks this file, and `evalveto run` runs it.
suite:
  version: 1
  case_files: {case_files}
  default_checks: {default_checks}  # for cases that name none

app:
{app}
  # setup: make install   # default: from the app's lock file or manifest
  # requires_env: {keys}   # without them, a run is incomplete before any call
  # ignore: ["docs/**"]   # a pull request that changes only these needs no run

checks:
{checks}
  # business_invariants:
  #   rules: [{{name: fraud_goes_to_a_person, if: {{category: fraud}}, then: {{needs_human: true}}}}]
  # polite: {{python: "checks.py:polite"}}

# The judge sets each changed answer against the older one, and blocks a change whose answers keep losing.
{judge}

generation:
  timeout_seconds: 45
  attempts_per_case: 1

# A failed critical case always blocks. So does any regression, unless a limit on a drop tolerates it.
# Take the numbers from your product's risk.
{thresholds}

# Pull requests run `quick` where there is one. Critical cases are in every profile.
# profiles:
#   quick: {{tags: [core, safety]}}

report:
  output: {output}
  include_raw_outputs: {answers}   # true puts whole answers, redacted, in reports and comments
"""
_NO_JUDGE = "# judge: {provider: openai, model: MODEL, pairwise: true}"
_NO_THRESHOLD = "# thresholds:\n#   overall_pass_rate: {minimum: 0.90, maximum_drop_from_baseline: 0.02}"
_THRESHOLD = """\
thresholds:
  overall_pass_rate: {{minimum: {minimum}}}   # what the app scored on your examples, less what chance can take"""

_WORKFLOW = """\
name: Evals
on:
  pull_request: {{types: [opened, synchronize, reopened, labeled, unlabeled, edited]}}
  merge_group:
  push: {{branches: [{branch}]}} # fills the cache that pull requests read
permissions: {{}}
concurrency: # one run at a time for a pull request; a waiting run can be dropped, so an approval never waits
  group: ${{{{ github.workflow }}}}-{name}-\
${{{{ github.event.label.name != 'evals:approve' && github.event.number || github.run_id }}}}
jobs:
  {name}: # the required check
    runs-on: ubuntu-latest
    permissions: {{contents: read, pull-requests: write}}
    steps:
"""

_STEPS = """\
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with: {{persist-credentials: false}}
      - uses: {action} # zizmor: ignore[unpinned-uses] (pin it to a commit)
"""


_ACCEPT_WORKFLOW = """\
# Keeps one pull request open that moves the baseline. A person approves it with the label evals:approve.
# Turn on "Allow GitHub Actions to create and approve pull requests" under Settings, Actions, General.
name: Accept the baseline of {name}
on:
  workflow_dispatch:
  schedule: [{{cron: "17 5 * * 1"}}] # on Mondays; it calls nothing if nothing has changed
permissions: {{}}
concurrency:
  group: ${{{{ github.workflow }}}}
jobs:
  accept:
    runs-on: ubuntu-latest
    permissions: {{contents: write, pull-requests: write}}
    steps:
"""


def _flow(value: Any) -> str:
    """One line of YAML. Text stands in quotes unless it is plainly a name or a path."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    is_plain = isinstance(value, str) and re.fullmatch(r"[A-Za-z_][\w./-]*", value) and yaml.safe_load(value) == value
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False)


def _entries(mapping: dict[str, Any]) -> str:
    return "\n".join(f"  {key}: {_flow(value)}" for key, value in mapping.items())


def config_text(
    app: dict[str, Any],
    case_files: list[Any],
    default_checks: list[str],
    checks: dict[str, Any],
    minimum: float,
    output: str,
    keys: list[str],
    judge: dict[str, Any] | None = None,
    publishes_answers: bool = False,
) -> str:
    return _CONFIG.format(
        editor=f"./{EDITOR_FOLDER}",
        case_files=_flow(case_files),
        default_checks=_flow(default_checks),
        app=_entries(app),
        keys=_flow(keys or ["OPENAI_API_KEY"]),
        checks=_entries(checks),
        thresholds=_THRESHOLD.format(minimum=minimum) if minimum else _NO_THRESHOLD,
        judge=f"judge:\n{_entries(judge)}" if judge else _NO_JUDGE,
        output=_flow(output),
        answers=_flow(publishes_answers),
    )


def workflow_texts(name: str, action: str, suite: str | None, branch: str, secrets: Sequence[str]) -> dict[str, str]:
    """By their files' names: the check, and the one that moves its baseline."""
    inputs = {"suite": suite} if suite else {}
    return {
        f"{name}.yml": _WORKFLOW.format(name=name, branch=_flow(branch)) + _steps(action, inputs, secrets),
        f"{name}-accept.yml": _ACCEPT_WORKFLOW.format(name=name) + _steps(action, {"mode": "accept"} | inputs, secrets),
    }


def _steps(action: str, inputs: dict[str, str], secrets: Sequence[str]) -> str:
    text = _STEPS.format(action=action) + "        with:\n" * bool(inputs)
    text += "".join(f"          {name}: {_flow(value)}\n" for name, value in inputs.items())
    variables = [f"  {key}: ${{{{ secrets.{key} }}}}" for key in secrets]
    lines = ["env:", *variables] if variables else ["# env:", "#   OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}"]
    return text + "".join(f"        {line}\n" for line in lines)
