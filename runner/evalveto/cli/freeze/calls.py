"""Asking the app's real retriever for each case's chunks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from evalveto.call.limiter import Limiter, for_each_bounded
from evalveto.call.reply import about_the_index, read_chunks
from evalveto.call.spending import Spending
from evalveto.call.targets.base import Call, CallFailed
from evalveto.core.errors import Incomplete, Problem, SuiteError
from evalveto.core.files import display_path
from evalveto.core.progress import Progress
from evalveto.core.rules import INTERRUPTED
from evalveto.core.values import parse_json
from evalveto.formats.app import ReplyPaths
from evalveto.formats.case import Case
from evalveto.formats.results import Observation
from evalveto.formats.retrieval import RETRIEVAL, FrozenChunk
from evalveto.present.progress import ProgressLine
from evalveto.run.apps import app_of, make_ready
from evalveto.run.interrupts import run_to_the_end
from evalveto.run.retrieval.contexts import configured_index
from evalveto.workspace.checkout import candidate_checkout, variables_of
from evalveto.workspace.session import Session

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
        raise SuiteError(Problem(f"`freeze` can't see the chunks; {remedy}", display_path(session.suite.path)))

    def failure(detail: str) -> Incomplete:
        return Incomplete(RETRIEVAL, f"{detail}; {_UNWRITTEN}")

    variables_of(session, checkout)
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
