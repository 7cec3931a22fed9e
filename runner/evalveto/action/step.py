"""One step of a job: its inputs, its event, and its ways out. All that it prints is redacted here."""

import json
import os
import re
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Self

from evalveto.core.errors import SuiteError, nearest
from evalveto.core.values import as_text, digest
from evalveto.github.background import Background
from evalveto.github.cache import CacheService, ServiceStore
from evalveto.github.failures import PublishError
from evalveto.github.repository import GitHubRepository, Labeling, PullRequest, is_bot
from evalveto.github.runner import ActionsRunner, Level
from evalveto.redact.redactor import Redactor
from evalveto.run.interrupts import interruptible, was_signalled
from evalveto.suite.select import parse_shard
from evalveto.workspace.git.command import Remote

MODES = ("run", "merge", "comment", "accept")
_LONGEST_NAME = 120


@dataclass(frozen=True)
class Inputs:
    suite: str = "evals/config.yaml"
    baseline_ref: str = ""
    profile: str = ""
    full_label: str = "evals:full"
    approve_label: str = "evals:approve"
    github_token: str = ""
    comment: str = "true"
    comment_author: str = ""
    artifact_name: str = ""
    shard: str = ""
    mode: str = "run"
    matrix: str = ""

    @classmethod
    def read(cls, env: Mapping[str, str]) -> Self:
        """Takes any values, so that a wrong one can be reported on the pull request too."""
        given = {each.name: env.get(f"INPUT_{each.name.upper().replace('_', '-')}", "") for each in fields(cls)}
        return cls(**{name: value.strip() for name, value in given.items() if value.strip()})

    def check(self) -> None:
        if self.mode not in MODES:
            raise SuiteError(f"the input `mode` can't be `{self.mode}`{nearest(self.mode, MODES)}")
        if self.comment.lower() not in ("true", "false"):
            raise SuiteError(f"the input `comment` must be true or false, not `{self.comment}`")
        if self.full_label.lower() == self.approve_label.lower():
            raise SuiteError("the inputs `full-label` and `approve-label` must differ")
        if self.part and self.mode != "run":
            raise SuiteError(f"the input `shard` doesn't go with `mode: {self.mode}`; take it out of this step")
        if self.mode == "accept" and (self.profile or self.baseline_ref):
            raise SuiteError(
                "`mode: accept` runs the full suite beside the accepted commit; give it no `profile` or `baseline-ref`"
            )

    @property
    def part(self) -> tuple[int, int] | None:
        return parse_shard(self.shard) if self.shard else None

    @property
    def comments(self) -> bool:
        return self.comment.lower() != "false" and not self.shard

    @property
    def leg(self) -> str:
        """What sets this step apart from others on the same suite. Shards and their merge have different matrices."""
        if self.artifact_name or self.shard or self.mode not in ("run", "accept"):
            return self.artifact_name
        try:
            values = json.loads(self.matrix).values()
        except (ValueError, AttributeError):  # `null` outside a matrix
            return ""
        return " ".join(as_text(value) for value in values if value != self.suite)

    @property
    def place(self) -> str:
        """The same however the config's path is spelled."""
        path = PurePosixPath(os.path.normpath(self.suite))
        return str(path.parent if path.name == "config.yaml" else path)

    @property
    def name(self) -> str:
        """The artifact's, which is also safe as a folder's."""
        whole = self.artifact_name or f"evalveto {self.place} {self.leg}"
        name = re.sub(r"[^\w.-]+", "-", whole).strip("-.") or "evalveto"
        return name if len(name.encode()) <= _LONGEST_NAME else f"{name[:50]}-{digest(whole)[:12]}"

    @property
    def identity(self) -> str:
        return digest([self.place, self.leg])[:16]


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
    before: str | None = None  # where a push found the branch
    labels: tuple[str, ...] = ()  # as they were when the event fired
    changed_label: str | None = None  # in lower case, as GitHub ignores a label's case
    labeling: Labeling | None = None  # if that label was added
    brings_no_code: bool = False
    from_fork: bool = False
    from_dependabot: bool = False
    is_tag: bool = False
    on_default_branch: bool = False  # a push to it, or a scheduled or manual run of it
    finished_run: FinishedRun | None = None

    @property
    def is_queue(self) -> bool:
        return self.name == "merge_group"

    @property
    def is_pull(self) -> bool:
        return self.number is not None and not self.is_queue

    @property
    def judges_a_change(self) -> bool:
        """A pull request or its merge. A scheduled, manual or release run asks how the app stands today."""
        return self.is_pull or self.is_queue or (self.name == "push" and not self.is_tag)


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

    event = Event(name, is_tag=env.get("GITHUB_REF", "").startswith("refs/tags/"))
    if name in ("push", "schedule", "workflow_dispatch"):  # a schedule runs only there, and its payload may be bare
        default = (payload.get("repository") or {}).get("default_branch")
        event.on_default_branch = name == "schedule" or env.get("GITHUB_REF") == f"refs/heads/{default}"
    if name == "push" and not event.is_tag:
        event.before = before if (before := payload.get("before") or "").strip("0") else None  # zeros: a new branch
    elif name == "merge_group":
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


PERMISSION = "give the job `pull-requests: write`"
_LAST_SECONDS = 2.5  # for all requests after a signal: the runner kills the step soon after it


class ActionStep:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.env, self.inputs = env, Inputs.read(env)
        self.event = Event("")  # until the payload is read
        self.runner, self.redactor = ActionsRunner(env), Redactor(environ=env)
        token = self.inputs.github_token
        self.redactor.learn_secret(token)
        self.workspace = Path(env.get("GITHUB_WORKSPACE") or ".").resolve()
        self.github = GitHubRepository.from_env(env, token, self.inputs.comment_author or None)
        self.home_url = f"{env.get('GITHUB_SERVER_URL', 'https://github.com')}/{env.get('GITHUB_REPOSITORY')}"
        self.remote = Remote(self.home_url, token or None)
        self.background, cache = Background(), CacheService.from_env(env)
        self.store = ServiceStore(cache, self.background) if cache else None
        self._deadline: float | None = None
        self._warned: set[str] = set()

    def suite_file(self) -> Path:
        if not (config := self.workspace / self.inputs.suite).exists():
            raise SuiteError(
                f"there is no suite at `{self.inputs.suite}`; run actions/checkout before this step, and name the "
                "config with the input `suite`. To retire a suite, take its step out of the workflow too"
            )
        return config

    def run_url(self, run_id: int | None = None) -> str:
        return f"{self.home_url}/actions/runs/{run_id or self.env.get('GITHUB_RUN_ID')}"

    def log(self, text: str) -> None:
        self.runner.log(self.redactor.text(text))

    def annotate(
        self, level: Level, message: str, title: str | None = None, file: str | None = None, line: int | None = None
    ) -> bool:
        title = title and self.redactor.text(title)
        return self.runner.annotate(level, self.redactor.text(message), title=title, file=file, line=line)

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self.runner.warn(self.redactor.text(message))

    @contextmanager
    def optional(self, remedy: str = "") -> Iterator[None]:
        """For requests whose failure is a warning, and leaves the verdict as it is."""
        try:
            with self._bounded():
                yield
        except PublishError as error:
            refused = f"; {remedy}" if remedy and error.status in (403, 404) else ""
            self.warn(f"evalveto {error}{refused}")
        except KeyboardInterrupt:
            self.warn("evalveto was stopped by a signal before GitHub had answered")

    @contextmanager
    def _bounded(self) -> Iterator[None]:
        """A signal ends the wait. Those that begin after a signal share a short time."""
        if not was_signalled():
            with interruptible():
                yield
            return
        self._deadline = self._deadline or time.monotonic() + _LAST_SECONDS
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, max(self._deadline - time.monotonic(), 0.05))
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def finish_requests(self) -> None:
        with self.optional():
            self.background.wait()
            if self.store:
                self.store.finish_writing()

    def live_labels(self, number: int) -> set[str]:
        """The pull request's, in lower case. A payload's are as old as its event, even in a re-run."""
        return self._labels(partial(self.github.pull, number))

    def ask_for_labels(self, number: int) -> Callable[[], set[str]]:
        """Returns what waits for `live_labels`. A client can't serve two threads, so this has its own."""
        github = GitHubRepository.from_env(self.env, self.inputs.github_token)
        return partial(self._labels, self.background.start(partial(github.pull, number)).result)

    def _labels(self, pull: Callable[[], PullRequest]) -> set[str]:
        labels = None
        with self.optional(PERMISSION):
            labels = pull().labels
        return {label.lower() for label in (self.event.labels if labels is None else labels)}
