"""`evalveto freeze`: new fixtures and new versions are added; the content of a recorded one never changes."""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

import click
import msgspec
from msgspec.structs import asdict, replace

from evalveto.call.lanes import for_each_bounded
from evalveto.call.limiter import Limiter
from evalveto.call.reply import about_the_index, read_chunks
from evalveto.call.spending import Spending
from evalveto.call.targets.base import Call, CallFailed
from evalveto.cli.options import concurrency_option, python_option, suite_option
from evalveto.cli.output import complain, say
from evalveto.core import limits
from evalveto.core.errors import Incomplete, Problem, SuiteError
from evalveto.core.files import display_path, read_text, save
from evalveto.core.progress import Progress
from evalveto.core.rules import INTERRUPTED
from evalveto.core.values import parse_json
from evalveto.core.wording import first_few, pluralize
from evalveto.formats.app import ReplyPaths
from evalveto.formats.case import Case, question_of, today
from evalveto.formats.config import FULL_PROFILE
from evalveto.formats.results import Observation
from evalveto.formats.retrieval import RETRIEVAL, Fixture, FrozenChunk
from evalveto.present.escape import one_line
from evalveto.present.progress import ProgressLine
from evalveto.present.terminal import marked
from evalveto.run.apps import app_of, make_ready
from evalveto.run.interrupts import hold_signals, run_to_the_end
from evalveto.run.retrieval.contexts import configured_index
from evalveto.suite.fixtures import expiry, lost_expectations, outdated_wording, unready_fixtures_allowed
from evalveto.suite.frozen import SEAL, Frozen, chunk_changes, split_version
from evalveto.suite.model import Suite
from evalveto.suite.select import select
from evalveto.workspace.checkout import candidate_checkout, variables_of
from evalveto.workspace.session import Session, open_session

_UNWRITTEN = "no fixture was written"


class Found(NamedTuple):
    chunks: list[FrozenChunk]
    about: dict[str, Any]  # the index's version and settings, and the documents' revision, as far as they are known


def retrieve(session: Session, cases: Sequence[Case], concurrency: int | None, python: str | None) -> dict[str, Found]:
    """By case id. Raises Incomplete unless every case has its chunks."""
    progress = ProgressLine()
    try:
        return run_to_the_end(_retrieve(session, cases, concurrency, python, progress), session.supervisor)
    except KeyboardInterrupt:
        raise Incomplete(INTERRUPTED, f"stopped by a signal; {_UNWRITTEN}") from None
    finally:
        progress.end()


async def _retrieve(
    session: Session, cases: Sequence[Case], concurrency: int | None, python: str | None, progress: Progress
) -> dict[str, Found]:
    config, checkout = session.suite.config, candidate_checkout(session)
    retriever = config.retrieval.retriever if config.retrieval else None
    if not retriever and not config.app.reply.chunks:
        remedy = "set app.reply.chunks to where the app reports them, or name the search as `retrieval.retriever`"
        raise SuiteError(session.suite.problem(f"`freeze` can't see the chunks; {remedy}"))

    def failure(detail: str) -> Incomplete:
        return Incomplete(RETRIEVAL, f"{detail}; {_UNWRITTEN}")

    variables_of(session, checkout)
    if retriever:  # it needs the environment that a prompt does without
        checkout.app = replace(checkout.app, prompt=None)
    workspace = make_ready(session, checkout, python)
    if isinstance(workspace, CallFailed):
        raise failure(str(workspace))
    if retriever:  # it is called in the app's place, and its whole reply is the chunks
        checkout.app = replace(checkout.app, **asdict(retriever), reply=ReplyPaths())
    limiter = Limiter(concurrency or config.generation.concurrency)
    app = app_of(session, checkout, workspace, limiter, Spending(config.budget, config.prices))
    found: dict[str, Found] = {}
    calls = {case.id: Call("candidate", position, 0) for position, case in enumerate(session.suite.cases)}

    async def ask(case: Case) -> None:
        try:
            observed = await app.observe(calls[case.id], replace(case, tools=None) if retriever else case)
            chunks, index = _together([_read(turn, is_whole_reply=retriever is not None) for turn in observed.turns])
        except (CallFailed, ValueError) as error:
            raise failure(f"no chunks for `{case.id}`: {error}") from None
        found[case.id] = Found(chunks, configured_index(session.suite) | index)

    try:
        await app.start()
        progress.begin("Searching", len(cases))
        await for_each_bounded(cases, ask, limiter.ceiling, progress)
    finally:
        await app.target.close()
    return found


def _together(turns: list[Found]) -> Found:
    """Every turn of a conversation gets the same chunks, so they must be all that any turn found."""
    chunks: list[FrozenChunk] = []
    for turn in turns:
        chunks += [chunk for chunk in turn.chunks if chunk not in chunks]
    return Found(chunks, turns[-1].about)


def _read(observed: Observation, is_whole_reply: bool) -> Found:
    if observed.error is not None:
        raise ValueError(observed.error)
    chunks = observed.chunks
    if is_whole_reply:
        chunks = read_chunks(parse_json(observed.output) if isinstance(observed.output, str) else observed.output)
    if chunks is None:
        raise ValueError("the reply has none")
    if any(chunk.text is None for chunk in chunks):
        raise ValueError("a fixture needs each chunk's whole `text`, and an id or a link is not enough")
    return Found([FrozenChunk(chunk.id, chunk.text or "") for chunk in chunks], about_the_index(chunks))


class FreezeResult(NamedTuple):
    kind: Literal["recorded", "changed", "renewed", "unchanged"]
    case: Case
    fixture: Fixture
    changes: Sequence[str] = ()


def fixtures_of(suite: Suite) -> Frozen:
    if suite.frozen is None:
        raise SuiteError(suite.problem("name the file to record into: `retrieval: {fixtures: FILE}`"))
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


@click.command()
@suite_option
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Take only the cases with this tag. Repeatable.")
@click.option("--case", "ids", multiple=True, metavar="ID", help="Take only this case. Repeatable.")
@click.option(
    "--expires",
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="DATE",
    help="The last day on which the fixtures may be used.",
)
@click.option("--dry-run", is_flag=True, help="Show what differs, and write nothing.")
@click.option("--show-text", is_flag=True, help="Also show the lines of chunk text that differ.")
@concurrency_option
@python_option
def command(
    suite: Path,
    tags: tuple[str, ...],
    ids: tuple[str, ...],
    expires: datetime | None,
    dry_run: bool,
    show_text: bool,
    concurrency: int | None,
    interpreter: str | None,
) -> int:
    """Record fixtures from the app's real retriever. A changed one becomes a new version of its case."""
    last_day = expires.date() if expires else None
    if last_day and last_day < today():
        raise click.UsageError("--expires must not be in the past")
    hold_signals()
    with unready_fixtures_allowed(), open_session(suite) as session:
        frozen = fixtures_of(session.suite)
        complain(*session.suite.warnings, level="warning", redactor=session.redactor)
        cases = cases_to_freeze(session.suite, tags, ids)
        results = outcomes(session.suite, cases, retrieve(session, cases, concurrency, interpreter), last_day)
        for result in results:  # the app describes its own index, and may name a connection string
            if result.kind in ("recorded", "changed") and "settings" in result.fixture.meta:
                result.fixture.meta["settings"] = session.redactor.value(result.fixture.meta["settings"])
        if not dry_run:
            write(frozen, results)
        for line in account(frozen, results, show_text):
            say(one_line(session.redactor.text(line)))
        if expired := still_expired(results):
            warning = f"unchanged, and still expired: {first_few(expired)}; `--expires DATE` renews them"
            complain(warning, level="warning", redactor=session.redactor)
        title = click.style("Nothing was written", bold=True) if dry_run else marked("passed", "Frozen")
        where = one_line(session.redactor.text(display_path(frozen.path)))
        say(f"{title}: {tally(results)} ({where})")
    return 0
