"""A suite's acceptances and runs as points in time, and which of them can be compared."""

import datetime as dt
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import display_path, read_text
from evalveto.formats.accepted import ACCEPTED_FILE, decode_accepted
from evalveto.formats.report import FORMAT, Outcome, Report, RunInfo, TagResult, Version
from evalveto.workspace.git.history import History
from evalveto.workspace.git.repository import Repository
from evalveto.workspace.process import Supervisor
from evalveto.workspace.scratch import scratch_folder

_Rate = Annotated[float, Meta(ge=0, le=1)]
_Amount = Annotated[float, Meta(ge=0, le=2**53)]


class Point(Struct, kw_only=True, omit_defaults=True):
    """An acceptance or a run. It holds no case's id or text."""

    time: Annotated[dt.datetime, Meta(tz=True)]
    outcome: Outcome | Literal["accepted"]
    commit: str = ""
    cases: int | None = None
    pass_rate: float | None = None
    tags: dict[str, float] = {}
    cost: float | None = None  # of one attempt at one case, as the tokens are
    tokens: float | None = None
    latency_p50_ms: float | None = None
    latency_p95_ms: float | None = None
    models: list[str] = []
    basis: dict[str, str] = {}  # what it was measured with: the suite's digests and the retrieval mode
    aside: list[str] = []  # why it is no part of the trend
    run_id: int | None = None  # on GitHub


class Entry(NamedTuple):
    point: Point
    changed: list[str]  # what of its basis differs from that of the trend's last point


def timeline(points: Iterable[Point]) -> list[Entry]:
    entries, basis = [], dict[str, str]()
    for point in sorted(points, key=lambda point: point.time):
        changed = [name for name, value in point.basis.items() if basis.get(name, value) != value]
        entries.append(Entry(point, changed))
        if not point.aside:
            basis |= point.basis
    return entries


class _Metrics(Struct):
    total: Annotated[int, Meta(ge=0, le=2**53)] | None = None
    overall_pass_rate: _Rate | None = None
    cost: _Amount | None = None
    total_tokens: _Amount | None = None
    latency_p50_ms: _Amount | None = None
    latency_p95_ms: _Amount | None = None
    pass_hat_k: dict[str, float | None] = {}  # one for each attempt


def measured(point: Point, given: Mapping[str, object], tags: Mapping[str, float]) -> Point:
    metrics = msgspec.convert(given, _Metrics)
    attempts = (metrics.total or 0) * (len(metrics.pass_hat_k) or 1)
    cost, tokens = (
        None if all_ is None or not attempts else all_ / attempts for all_ in (metrics.cost, metrics.total_tokens)
    )
    return msgspec.structs.replace(
        point,
        cases=metrics.total,
        pass_rate=metrics.overall_pass_rate,
        tags=msgspec.convert(tags, dict[str, _Rate]),
        cost=cost,
        tokens=tokens,
        latency_p50_ms=metrics.latency_p50_ms,
        latency_p95_ms=metrics.latency_p95_ms,
    )


def _basis(digests: Mapping[str, str]) -> dict[str, str]:
    """The prompts are the app's own, and a change of the app is what a trend is to show."""
    return {name.replace("_", " "): value for name, value in digests.items() if name != "prompts"}


class ReportHead(Struct):
    """A report without its cases, which are nearly all of the time that it takes to read one."""

    format: Literal[1]
    verdict: Outcome
    candidate: Version
    tags: dict[str, TagResult]
    run: RunInfo
    partial: bool = False


def decode_head(data: bytes, name: str) -> tuple[ReportHead, Point]:
    try:
        head = msgspec.json.decode(data, type=ReportHead)
        return head, point_of(head)
    except (ValueError, OverflowError, RecursionError) as error:
        raise SuiteError(Problem(f"not an evalveto report of format {FORMAT}: {error}", name)) from None


def point_of(report: ReportHead | Report) -> Point:
    run, version = report.run, report.candidate
    started = dt.datetime.fromisoformat(run.started)
    aside = {
        "partial": report.partial,
        "incomplete": report.verdict == "incomplete",
        "proposed change": version.head_commit,
        "uncommitted changes": version.dirty,
        "replay": run.replay,
    }
    point = Point(
        time=started.replace(tzinfo=started.tzinfo or dt.UTC).astimezone(dt.UTC),
        outcome=report.verdict,
        commit=version.head_commit or version.commit or "",
        models=version.models or ([model] if isinstance(model := version.parameters.get("model"), str) else []),
        basis=_basis(run.digests) | ({"retrieval": run.retrieval} if run.retrieval else {}),
        aside=[why for why, applies in aside.items() if applies],
    )
    return measured(point, version.metrics, {name: tag.candidate for name, tag in report.tags.items()})


def _acceptance(text: str, name: str, written: float) -> Point:
    accepted = decode_accepted(text, name)
    try:
        time = dt.datetime.fromtimestamp(written, dt.UTC)
        if accepted.date and accepted.date != time.date():  # it was merged later
            time = dt.datetime.combine(accepted.date, dt.time(), dt.UTC)
        point = Point(
            time=time,
            outcome="accepted",
            commit=accepted.commit,
            models=accepted.models.get("app", []),
            basis=_basis(accepted.digests),
        )
        return measured(point, accepted.metrics, accepted.tags)
    except (ValueError, OverflowError) as error:
        raise SuiteError(Problem(str(error), name)) from None


def distinct(points: Iterable[Point]) -> list[Point]:
    """The first of each. An acceptance is the same one when its file was moved, restored or saved again."""
    found: dict[bytes, Point] = {}
    for point in points:
        same = msgspec.structs.replace(point, time=dt.datetime.min) if point.outcome == "accepted" else point
        found.setdefault(msgspec.json.encode(same, order="sorted"), point)
    return list(found.values())


def acceptances(folder: Path, environ: Mapping[str, str]) -> tuple[list[Point], list[str]]:
    """Of the suite in that folder, with notes on what is missing. The suite itself needn't load."""
    file, points, notes = folder.resolve() / ACCEPTED_FILE, [], []
    with scratch_folder() as scratch:
        repository = Repository.open(folder, scratch.path, Supervisor(environ, scratch))
        versions = []
        if repository and file.is_relative_to(top := repository.top.resolve()):
            versions = History(repository).versions(file.relative_to(top).as_posix(), ACCEPTED_FILE)
            if versions and versions[0].commit in repository.shallow_ends():
                notes.append("This clone is shallow, so earlier acceptances are missing: `git fetch --unshallow`.")
    for commit, time, content in versions:
        try:
            points.append(_acceptance(content.decode("utf-8-sig", "replace"), f"{ACCEPTED_FILE} of {commit[:7]}", time))
        except SuiteError as error:
            notes.append(f"Left out: {error}")
    if file.exists():  # it may not be committed yet
        try:
            points.append(_acceptance(read_text(file), display_path(file), file.stat().st_mtime))
        except SuiteError as error:
            notes.append(f"Left out: {error}")
    return distinct(points), notes
