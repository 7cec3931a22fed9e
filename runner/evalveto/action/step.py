"""One step of a job: what it was given, and its ways out. All that it prints is redacted here."""

import signal
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from evalveto.action.event import Event
from evalveto.action.inputs import Inputs
from evalveto.github.cache import CacheService, ServiceStore
from evalveto.github.failures import PublishError
from evalveto.github.repository import GitHubRepository
from evalveto.github.runner import ActionsRunner, Level
from evalveto.redact.redactor import Redactor
from evalveto.run.interrupts import interruptible, was_signalled
from evalveto.workspace.git.command import Remote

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
        cache = CacheService.from_env(env)
        self.store = ServiceStore(cache) if cache else None
        self._deadline: float | None = None
        self._warned: set[str] = set()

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

    def live_labels(self) -> set[str]:
        """The pull request's, in lower case. A payload's are as old as its event, even in a re-run."""
        labels = None
        if self.event.number:
            with self.optional(PERMISSION):
                labels = self.github.pull(self.event.number).labels
        return {label.lower() for label in (self.event.labels if labels is None else labels)}
