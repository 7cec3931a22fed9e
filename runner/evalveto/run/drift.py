"""How far the base branch has moved from the baseline."""

import datetime
from contextlib import suppress
from pathlib import PurePosixPath

from evalveto.core.errors import Incomplete
from evalveto.formats.accepted import ACCEPTED_FILE
from evalveto.formats.config import Config
from evalveto.formats.report import Age
from evalveto.workspace.session import Baseline, Session


def has_the_same_app(session: Session, old: str, new: str, config: Config | None) -> bool:
    """As right after an acceptance: the newer commit adds only its record, and what `config` ignores."""
    from evalveto.guard.suite import touches_only_ignored

    assert session.repository
    try:
        changed = session.repository.changed_paths(old, new)
    except Incomplete:
        return False
    record = PurePosixPath(session.suite_path).parent / ACCEPTED_FILE
    changed = [path for path in changed if PurePosixPath(path) != record]
    return not changed or bool(config and touches_only_ignored(session, config, changed))


def age_of(session: Session, baseline: Baseline, base: str) -> Age:
    """As far as the clone tells. Nothing is fetched for it."""
    repository, age = session.repository, Age(since=baseline.accepted.date if baseline.accepted else None)
    assert repository
    with suppress(Incomplete, ValueError, OverflowError):
        commit = repository.resolve(baseline.ref)
        if not age.since:
            seconds = repository.ask("log", "-1", "--no-show-signature", "--format=%ct", commit, "--").text
            age.since = datetime.datetime.fromtimestamp(int(seconds), datetime.UTC).date()
        line = repository.ask("rev-list", "--first-parent", base, f"^{commit}").text.split()
        if line and (line[-1] not in repository.shallow_ends() or commit in repository.parents(line[-1])):
            age.commits = len(line)
    return age
