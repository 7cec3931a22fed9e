"""`evalveto freeze`: new fixtures and new versions are added; the content of a recorded one never changes."""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from evalveto.cli.freeze.calls import Found
from evalveto.core import limits
from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import display_path, read_text, save
from evalveto.core.wording import pluralize
from evalveto.formats.case import Case, question_of, today
from evalveto.formats.config import FULL_PROFILE
from evalveto.formats.retrieval import Fixture
from evalveto.suite.fixtures import expiry, lost_expectations, outdated_wording
from evalveto.suite.frozen import SEAL, Frozen, chunk_changes, split_version
from evalveto.suite.model import Suite
from evalveto.suite.select import select


class FreezeResult(NamedTuple):
    kind: Literal["recorded", "changed", "renewed", "unchanged"]
    case: Case
    fixture: Fixture
    changes: Sequence[str] = ()


def fixtures_of(suite: Suite) -> Frozen:
    if suite.frozen is None:
        raise SuiteError(
            Problem("name the file to record into: `retrieval: {fixtures: FILE}`", display_path(suite.path))
        )
    return suite.frozen


def cases_to_freeze(suite: Suite, tags: Sequence[str], ids: Sequence[str]) -> list[Case]:
    """Today's search results are compared with each case's newest version."""
    newest = fixtures_of(suite).newest
    chosen = [suite.cases[position].id for position in select(suite, FULL_PROFILE, tags, ids)[0]]
    wanted = {newest.get(case_id, case_id) for case_id in chosen}
    return [case for case in suite.cases if case.id in wanted]


def outcomes(
    suite: Suite, cases: Sequence[Case], found: Mapping[str, Found], expires: date | None
) -> list[FreezeResult]:
    frozen = fixtures_of(suite)
    last: dict[str, int] = {}
    for stem, number in map(split_version, [*frozen.fixtures, *(case.id for case in suite.cases)]):
        last[stem] = max(number, last.get(stem, 1))
    created = {"created": datetime.now(UTC).isoformat(timespec="seconds")}
    lasting = {"expires": expires.isoformat()} if expires else {}

    def sealed(case_id: str, case: Case) -> Fixture:
        fixture = Fixture(case_id, question_of(case), found[case.id].chunks)
        return replace(fixture, meta=created | found[case.id].about | lasting | {SEAL: fixture.context_digest})

    def outcome(case: Case) -> FreezeResult:
        fresh = sealed(case.id, case)
        if (old := frozen.fixtures.get(case.id)) is None:
            return FreezeResult("recorded", case, fresh)
        if changes := chunk_changes(old.as_chunks(), fresh.as_chunks()):
            stem = split_version(case.id)[0]
            last[stem] += 1
            return FreezeResult("changed", case, sealed(f"{stem}@{last[stem]}", case), changes)
        if expires and expires != expiry(old):
            return FreezeResult("renewed", case, replace(old, meta=old.meta | lasting))
        return FreezeResult("unchanged", case, old)

    return [outcome(case) for case in cases]


def write(frozen: Frozen, results: Sequence[FreezeResult]) -> None:
    """All of it or nothing. Every other line stays as it is."""
    if all(result.kind == "unchanged" for result in results):
        return
    path = frozen.path.resolve()  # a link to a file outside the repository must stay a link
    text = read_text(path, limits.CASE_FILE_BYTES).rstrip() if path.exists() else ""
    lines = text.split("\n") if text else []
    for kind, _, fixture, _ in results:
        if kind == "renewed":
            lines[frozen.lines[fixture.case_id] - 1] = msgspec.json.encode(fixture).decode()
        elif kind != "unchanged":
            lines.append(msgspec.json.encode(fixture).decode())
    content = "\n".join([*lines, ""]).encode()
    if len(content) > limits.CASE_FILE_BYTES:
        limit = limits.CASE_FILE_BYTES // limits.MEGABYTE
        raise SuiteError(
            Problem(f"it would be larger than the limit of {limit} MB; split the suite", display_path(path))
        )
    # A confidential file keeps its permissions, also while it is a draft.
    mask = os.umask(0o777 & ~stat.S_IMODE(path.stat().st_mode)) if path.exists() else None
    try:
        save(path, content)
    finally:
        if mask is not None:
            os.umask(mask)


def account(frozen: Frozen, results: Sequence[FreezeResult], with_text: bool) -> Iterator[str]:
    """What differs, line by line. Still to be redacted."""
    for _, case, fixture, changes in (result for result in results if result.kind == "changed"):
        old, source = frozen.fixtures[case.id], frozen.heirs.get(case.id, case)
        yield f"`{case.id}` differs; its new version is `{fixture.case_id}`"
        yield from (f"  {change}" for change in changes)
        yield from _text_changes(old, fixture) if with_text else ()
        if lost := lost_expectations(source, frozen.fixtures.get(source.id, old), fixture):
            yield f"  warning: {outdated_wording(fixture.case_id, source, lost)}"
        else:
            yield f"  it inherits what `{source.id}` expects; if that no longer holds, write a case with the new id"


def _text_changes(old: Fixture, new: Fixture) -> Iterator[str]:
    import difflib

    before, after = (
        [line for chunk in fixture.chunks for line in (f"[{chunk.id}]", *chunk.text.splitlines())]
        for fixture in (old, new)
    )
    yield from (
        f"    {line}" for line in list(difflib.unified_diff(before, after, n=0, lineterm=""))[2:] if line[0] != "@"
    )


def still_expired(results: Sequence[FreezeResult]) -> list[str]:
    return [result.case.id for result in results if (day := expiry(result.fixture)) and day < today()]


def tally(results: Sequence[FreezeResult]) -> str:
    kinds = [result.kind for result in results]
    said = [f"{kinds.count(kind):,} {kind}" for kind in ("recorded", "unchanged", "renewed") if kind in kinds]
    return ", ".join(said + ([pluralize(kinds.count("changed"), "new version")] if "changed" in kinds else []))
