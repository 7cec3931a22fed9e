"""What started the workflow, from the runner's variables and the event's payload."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from evalveto.core.errors import SuiteError
from evalveto.github.repository import Labeling, is_bot

_QUEUE_BRANCH = re.compile(r"gh-readonly-queue/.+/pr-(\d+)-[0-9a-f]+$")
_DEPENDABOT = "dependabot[bot]"


class FinishedRun(NamedTuple):
    id: int
    event: str
    conclusion: str | None
    head_repository: str
    head_branch: str


@dataclass
class Event:
    name: str
    number: int | None = None  # of the pull request, also when it is queued
    head_sha: str | None = None  # the pull request's own head; the queue doesn't tell it
    base_sha: str | None = None
    labels: tuple[str, ...] = ()  # as they were when the event fired
    changed_label: str | None = None  # in lower case, as GitHub ignores a label's case
    labeling: Labeling | None = None  # if that label was added
    brings_no_code: bool = False
    from_fork: bool = False
    from_dependabot: bool = False
    finished_run: FinishedRun | None = None

    @property
    def is_queue(self) -> bool:
        return self.name == "merge_group"

    @property
    def is_pull(self) -> bool:
        return self.number is not None and not self.is_queue


def read_event(env: Mapping[str, str]) -> Event:
    if not (name := env.get("GITHUB_EVENT_NAME")):
        raise SuiteError("this is the entry point of a GitHub action; outside a workflow, run `evalveto`")
    try:
        return _event(name, json.loads(Path(env["GITHUB_EVENT_PATH"]).read_bytes()), env)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise SuiteError(f"the payload of this {name} event can't be read: {error!r}") from None


def _event(name: str, payload: dict[str, Any], env: Mapping[str, str]) -> Event:
    def is_fork(repository: dict[str, Any] | None) -> bool:  # a deleted fork is null
        return not repository or repository.get("full_name", "").lower() != env["GITHUB_REPOSITORY"].lower()

    event = Event(name)
    if name == "merge_group":
        group = payload["merge_group"]
        queued = _QUEUE_BRANCH.search(group["head_ref"])
        event.number, event.base_sha = int(queued[1]) if queued else None, group["base_sha"]
    elif name == "workflow_run":
        run = payload["workflow_run"]
        event.head_sha, event.from_fork = run["head_sha"], is_fork(run["head_repository"])
        origin = (run["head_repository"] or {}).get("full_name", "")
        event.finished_run = FinishedRun(run["id"], run["event"], run.get("conclusion"), origin, run["head_branch"])
    elif name.startswith("pull_request"):
        pull = payload["pull_request"]
        event.number, event.head_sha, event.base_sha = pull["number"], pull["head"]["sha"], pull["base"]["sha"]
        event.labels = tuple(label["name"] for label in pull.get("labels") or ())
        event.from_fork = is_fork(pull["head"].get("repo"))
        event.from_dependabot = _DEPENDABOT in (env.get("GITHUB_ACTOR"), (pull.get("user") or {}).get("login"))
        event.brings_no_code = payload.get("action") in ("labeled", "unlabeled", "edited")
        if payload.get("action") in ("labeled", "unlabeled"):
            event.changed_label = (payload.get("label") or {}).get("name", "").lower()
        if payload.get("action") == "labeled":
            sender, when = payload.get("sender") or {}, pull.get("updated_at")
            login = sender.get("login") or env.get("GITHUB_ACTOR")
            at = datetime.fromisoformat(when) if when else datetime.now(UTC)
            # A payload has no id for the labeling. The run's stays the same in a re-run, and meets no real one.
            event.labeling = Labeling(login, at, is_bot(login, sender.get("type")), -int(env["GITHUB_RUN_ID"]))
    return event
