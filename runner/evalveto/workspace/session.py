"""A loaded suite, with its repository, its redactor and a scratch folder."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from evalveto.core.errors import Incomplete, SuiteError, own_fault
from evalveto.core.files import cache_folder, display_path, read_text
from evalveto.core.rules import OWN_FAULT
from evalveto.formats.accepted import ACCEPTED_FILE, Accepted, decode_accepted
from evalveto.formats.config import Config
from evalveto.formats.report import BaselineSource
from evalveto.redact.redactor import Redactor
from evalveto.suite.load import load_suite
from evalveto.suite.model import Suite
from evalveto.workspace.checked_out import load_checked_out
from evalveto.workspace.git.command import Remote
from evalveto.workspace.git.committed import kept_out
from evalveto.workspace.git.repository import Repository
from evalveto.workspace.process import Supervisor
from evalveto.workspace.scratch import scratch_folder
from evalveto.workspace.variables import env_file_variables, env_file_warnings, undeclared_variables


@dataclass
class Session:
    suite: Suite
    repository: Repository | None
    scratch: Path
    supervisor: Supervisor
    home: Path  # the user's working tree
    top: Path  # the candidate's tree: the same, unless a commit was named
    commit: str | None = None  # the commit that was named
    token: str | None = field(default=None, repr=False)  # for the remote

    def __post_init__(self) -> None:
        self.redactor.learn(env_file_variables(self.suite.config.app, self.home_root, self.environ))
        for variables in undeclared_variables(self.home_root, self.environ):
            self.redactor.learn(variables)
        self.redactor.learn_secret(self.token or "")
        self.supervisor.hides_logs |= bool(self.suite.closed_files)

    @property
    def redactor(self) -> Redactor:
        return self.suite.redactor

    @property
    def environ(self) -> Mapping[str, str]:
        return self.suite.environ

    @property
    def suite_path(self) -> str:
        """The config's path from the top of any checkout."""
        return self.from_top(self.suite.path)

    @property
    def home_suite(self) -> Path:
        """The config in the user's working tree, even where a commit is the candidate."""
        return Path(os.path.normpath(self.home / self.suite_path))

    @property
    def home_root(self) -> Path:
        """Where the files are that git ignores."""
        return (self.home / self.from_top(self.suite.root)).resolve()

    @property
    def report_file(self) -> Path:
        return self.suite.root / self.suite.config.report.output

    def uncommitted(self) -> list[str]:
        """The candidate's paths that differ from its commit. An earlier run's report and the cache don't count."""
        if self.commit or not self.repository:
            return []
        report, cache = self.from_top(self.report_file), f"{self.from_top(cache_folder(self.environ).resolve())}/"
        return [path for path in self.repository.changed_files() if path != report and not path.startswith(cache)]

    def private_case_files(self) -> set[Path]:
        """The open ones that the repository's readers will never see."""
        files = {located.file for located in self.suite.located} - self.suite.closed_files
        return kept_out(self.repository, self.top, files) if self.repository else set()

    def from_top(self, path: Path) -> str:
        return os.path.relpath(path, self.top)

    def at(self, commit: str) -> "Session":
        """With that commit, and its suite, as the candidate."""
        assert self.repository
        top = self.repository.checkout(commit).resolve()
        head = self.repository.head()
        committed = self.repository.changed_paths(head, commit) if head else []
        suite = load_checked_out(self, top, self.suite_path, committed)
        return replace(self, suite=suite, top=top, commit=commit)

    @contextmanager
    def apart(self, config: Config) -> Iterator["Session"]:
        """For one of many runs: its checkouts go when it ends, and its environments are free for the next."""
        assert self.repository
        suite, held = copy(self.suite), self.supervisor.held
        suite.config, self.supervisor.held = config, ExitStack()
        try:
            with TemporaryDirectory(dir=self.scratch, ignore_cleanup_errors=True) as name, self.supervisor.held:
                yield replace(self, suite=suite, scratch=Path(name), repository=self.repository.apart(Path(name)))
        finally:
            self.supervisor.held = held


@contextmanager
def open_session(
    suite_path: Path, remote: Remote | None = None, environ: Mapping[str, str] = os.environ
) -> Iterator[Session]:
    """Everything in the session goes by `environ` as it is now."""
    suite = load_suite(suite_path, dict(environ))
    suite.warnings += env_file_warnings(suite.config.app, suite.root)
    with scratch_folder() as folder, (supervisor := Supervisor(suite.environ, folder)).held:
        scratch = folder.path
        # A suite may be kept outside the repository that it tests.
        repository = Repository.open(suite.root, scratch, supervisor, remote)
        home = repository.top.resolve() if repository else suite.root
        # Whoever shows these errors doesn't know the suite's patterns, or the secrets that the run has learnt.
        try:
            yield Session(suite, repository, scratch, supervisor, home, home, token=remote.token if remote else None)
        except SuiteError as error:
            raise error.redacted(suite.redactor.text) from None
        except Incomplete as stop:
            raise Incomplete(stop.rule, suite.redactor.text(stop.detail), stop.cases) from None
        except Exception as error:
            raise Incomplete(OWN_FAULT, suite.redactor.text(own_fault(error))) from None


class Baseline(NamedTuple):
    ref: str
    source: BaselineSource
    accepted: Accepted | None = None


def accepted_baseline(session: Session) -> Baseline | None:
    """As the candidate's own tree has it. A pull request must read it from the base branch instead."""
    if not (file := session.suite.folder / ACCEPTED_FILE).exists():
        return None
    accepted = decode_accepted(read_text(file), display_path(file))
    return Baseline(accepted.commit, "accepted", accepted)
