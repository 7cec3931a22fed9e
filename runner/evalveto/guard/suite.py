"""The suite guard: finding the base branch's suite, and what of a pull request's changes to it may loosen the gate."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from evalveto.core.errors import SuiteError
from evalveto.core.files import read_text
from evalveto.formats.accepted import ACCEPTED_FILE, Accepted, decode_accepted
from evalveto.formats.config import Config
from evalveto.formats.report import Run, SuiteChange
from evalveto.guard.cases import CaseChanges
from evalveto.guard.code import OwnCode, code_changes
from evalveto.guard.config import CheckChanges, config_changes
from evalveto.guard.differences import alike, change
from evalveto.guard.marks import Marks
from evalveto.suite.digests import suite_digests
from evalveto.suite.fixtures import unready_fixtures_allowed
from evalveto.suite.model import Suite
from evalveto.workspace.checked_out import config_alone, config_data, load_checked_out
from evalveto.workspace.session import Session, accepted_baseline

_YAML = (".yaml", ".yml")


def _links_to_the_config(session: Session, changed: list[str]) -> list[str]:
    """Changed paths that now lead to this suite through a link, and may have held another."""
    files = {path: session.top / path for path in changed if path.endswith(_YAML) and path != session.suite_path}
    return [path for path, file in files.items() if file.resolve() == session.suite.path.resolve()]


def _no_longer_configs(session: Session, changed: list[str]) -> list[str]:
    return [path for path in changed if path.endswith(_YAML) and not is_config(session.top / path)]


def is_config(path: Path) -> bool:
    return path.is_file() and b"case_files" in path.read_bytes() and config_data(path).keys() >= {"suite", "app"}


_BASELINE_MOVED = "baseline_moved"


@dataclass
class SuiteReview:
    changes: list[SuiteChange] = field(default_factory=list)  # those that may loosen come first
    base_accepted: Accepted | None = None
    base_config: Config | None = None  # None where the base has no readable config at this path
    unchanged_app: bool = False
    base_size: int | None = None  # how many cases the base's suite has; None where it has no suite that loads
    marks: Marks | None = None
    only_accepts: bool = False  # it changes no file but accepted.json

    @property
    def baseline_moves(self) -> set[str]:
        """The keys of the changes to `accepted.json`, which take effect only once they are approved."""
        return {change.key for change in self.changes if change.kind == _BASELINE_MOVED}

    def marked(self, run: Run) -> Run:
        """With the changes, and with a word on each result as to whether it may offset or mask a drop."""
        cases = self.marks.marked(run) if self.marks else run.cases
        masks = self.marks.masks(cases) if self.marks else []
        return replace(run, cases=cases, suite_changes=[*masks, *self.changes])


def review_suite(session: Session, base_commit: str) -> SuiteReview:
    """Raises Incomplete where the base commit can't be had, and SuiteError for the candidate's own accepted.json."""
    repository, suite = session.repository, session.suite
    assert repository
    own = baseline.accepted if (baseline := accepted_baseline(session)) else None
    committed, changed = _changed_paths(session, base_commit)
    linked = _links_to_the_config(session, changed)
    if not suite.folder.is_relative_to(session.top):
        return SuiteReview(
            [], own, suite.config, touches_only_ignored(session, suite.config, changed), len(suite.located)
        )
    top = repository.checkout(base_commit).resolve()
    here = [session.suite_path] if (top / session.suite_path).is_file() else []
    formerly = linked or ([] if here else _no_longer_configs(session, changed))
    moved_from = [path for path in formerly if is_config(top / path)]
    if not (config := next(iter(moved_from + here), None)):
        added = change("suite_added", f"the suite `{session.suite_path}` was added", False, session.suite_path)
        return SuiteReview([added])
    result = SuiteReview(base_accepted=_read_accepted((top / config).parent / ACCEPTED_FILE))
    result.changes += baseline_changes(result.base_accepted, own)
    result.only_accepts = changed == [session.from_top(suite.folder / ACCEPTED_FILE)]
    if moved_from:
        detail = f"the suite was moved from `{config}` to `{session.suite_path}`"
        result.changes.append(change("suite_moved", detail, True, config, session.suite_path))
    else:
        result.base_config = config_alone(top / config)
    try:
        with unready_fixtures_allowed():
            base = load_checked_out(session, top, config, committed)
    except SuiteError as error:
        result.changes.append(_unreadable(session, top, error))
    else:
        _compare(result, OwnCode(base, top), OwnCode(suite, session.top), changed)
    result.changes = sorted({found.key: found for found in result.changes}.values(), key=lambda c: not c.loosens)
    if result.base_config and not result.changes:
        result.unchanged_app = touches_only_ignored(session, result.base_config, changed)
    return result


def _changed_paths(session: Session, base_commit: str) -> tuple[list[str], list[str]]:
    """Those that commits changed, and those together with the working tree's."""
    repository = session.repository
    assert repository
    head = session.commit or repository.head()
    committed = repository.changed_paths(base_commit, head) if head else []
    return committed, list(dict.fromkeys(committed + session.uncommitted()))


def _compare(result: SuiteReview, old: OwnCode, new: OwnCode, changed: list[str]) -> None:
    cases, checks = CaseChanges(old.suite, new.suite), CheckChanges.between(old.suite, new.suite)
    found = [*config_changes(old.suite, new.suite), *checks.changes, *cases.changes()]
    for code_change, bears_on in code_changes(old, new, changed):
        found.append(code_change)
        for check in bears_on:
            checks.edited.setdefault(check, []).append(check)
    if not found and not _files_of(new.suite).isdisjoint(new.top / path for path in changed):
        found.append(change("layout", "the suite's files changed only in layout, order or notes", False))
    result.changes += found
    result.base_size = len(old.suite.located)
    result.marks = Marks(cases, checks, found)


def _files_of(suite: Suite) -> set[Path]:
    return {suite.path, *(file.resolve() for file in {item.file for item in suite.located})}


def _unreadable(session: Session, top: Path, error: SuiteError) -> SuiteChange:
    """Only the place is told: the message could quote a closed case."""
    first = error.problems[0]
    place = f"{first.file or ''}{f':{first.line}' if first.line else ''}".removeprefix(f"{top}/")
    detail = "the base branch's suite doesn't load" + (f" (see `{place}`)" if place else "")
    code = OwnCode(session.suite, session.top)
    content = suite_digests(session.suite), code.adapter, code.checks
    return change("base_unreadable", f"{detail}, so no change to it can be ruled out", True, content)


def _read_accepted(file: Path) -> Accepted | None:
    """A damaged file counts as none, so that a pull request can mend it."""
    try:
        return decode_accepted(read_text(file), str(file))
    except SuiteError:
        return None


def baseline_changes(old: Accepted | None, new: Accepted | None) -> Iterator[SuiteChange]:
    if alike(old, new):
        return
    if old and new and old.commit == new.commit:
        detail = f"the record of the accepted baseline `{new.commit[:7]}` was edited"
    elif old and new:
        detail = f"the accepted baseline moves from `{old.commit[:7]}` to `{new.commit[:7]}`"
    else:
        detail = f"`{new.commit[:7]}` becomes the accepted baseline" if new else "the accepted baseline was removed"
    yield change(_BASELINE_MOVED, detail, True, old, new)


def touches_only_ignored(session: Session, config: Config, changed: list[str]) -> bool:
    """Globs count from the repository's top. None of them covers a listed prompt or the suite's own folder."""
    if not changed or not config.app.ignore:
        return False
    from pathspec import GitIgnoreSpec

    suite = session.suite
    try:
        ignored = GitIgnoreSpec.from_lines(config.app.ignore)
    except ValueError:
        return False
    kept = [(suite.root / prompt).resolve() for prompt in config.app.prompt_files]
    kept.append(suite.path if suite.root.is_relative_to(suite.folder) else suite.folder)
    return all(ignored.match_file(path) and not any(map((session.top / path).is_relative_to, kept)) for path in changed)
