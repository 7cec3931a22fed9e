"""Frozen and live retrieval in a run."""

from typing import Any

from evalveto.call.app import RunningApp, no_answer
from evalveto.call.model.watch import Sample
from evalveto.call.reply import about_the_index
from evalveto.call.targets.base import Call, CallFailed
from evalveto.core.errors import Incomplete, SuiteError
from evalveto.core.wording import first_few
from evalveto.formats.app import with_variables
from evalveto.formats.case import Case
from evalveto.formats.report import RetrievalMode
from evalveto.formats.results import Observation, Side
from evalveto.formats.retrieval import RETRIEVAL, Chunk
from evalveto.suite.frozen import chunk_changes
from evalveto.suite.model import Suite

_MOST_INDEX_VERSIONS = 10


def default_mode(suite: Suite) -> RetrievalMode | None:
    """For one run. None for an app that retrieves nothing."""
    section = suite.config.retrieval
    if suite.frozen and section and section.mode != "live":
        return "frozen"
    return "live" if section or suite.config.app.reply.chunks else None


def configured_index(suite: Suite) -> dict[str, Any]:
    if (section := suite.config.retrieval) is None:
        return {}
    said = {"index_version": with_variables(section.index_version or "", suite.environ), "settings": section.settings}
    return {key: value for key, value in said.items() if value}


class Contexts:
    """Which chunks each case gets, and the proof that both sides used them."""

    def __init__(self, suite: Suite, mode: RetrievalMode | None) -> None:
        self.suite, self.mode = suite, mode or default_mode(suite)
        self.reporting: set[Side] = {"candidate"} if suite.config.app.reply.chunks else set()
        self.indexes: dict[Side, list[dict[str, Any]]] = {}  # what each side has said of its index, while live
        if self.mode == "frozen" and suite.frozen is None:
            raise SuiteError(suite.problem("a frozen run needs `retrieval: {fixtures: FILE}`"))

    def check_app(self, side: Side, app: RunningApp) -> None:
        """Once it has started, and before any call."""
        if app.paths.chunks:
            self.reporting.add(side)
        if self.mode != "frozen" or app.failure or "chunks" in app.target.keywords:
            return
        if side != "candidate":
            remedy = "compare with a commit that can, or use `--retrieval live`"
            raise Incomplete(RETRIEVAL, f"the {side}'s app can't take the frozen `chunks`; {remedy}")
        how = 'put "{chunks}" in app.http.body' if self.suite.config.app.http else "give it a parameter named `chunks`"
        how = "use `chunks` in the prompt" if self.suite.config.app.prompt else how
        message = f"the app can't take the frozen `chunks`; {how}, or use `--retrieval live`"
        raise SuiteError(self.suite.problem(message))

    def frozen(self, case: Case) -> list[Chunk] | None:
        return self.suite.frozen.fixtures[case.id].as_chunks() if self.suite.frozen and self.mode == "frozen" else None

    async def observe(self, call: Call, app: RunningApp, case: Case, sample: Sample | None) -> Observation:
        side = call.side
        try:
            if side == "base":  # it starts late
                self.check_app(side, app)
            observed = await app.observe(call, case, self.frozen(case), sample)
            self.check_answer(side, case, observed)
        except Incomplete as stop:
            if side != "base" or stop.rule != RETRIEVAL:
                raise
            return no_answer(CallFailed("start", stop.detail))  # a look-up on other chunks excuses nothing
        return observed

    def check_answer(self, side: Side, case: Case, observed: Observation) -> None:
        """Raises Incomplete where the app didn't use the frozen chunks."""
        frozen = self.frozen(case)
        for turn in observed.turns if side in self.reporting else ():
            if turn.error is not None:
                continue
            if frozen is None:
                self._note_index(side, about_the_index(turn.chunks))
                turn.chunks = list(turn.chunks or ())
            elif turn.chunks is None and frozen:
                what = "reported no chunks where app.reply.chunks points, so nothing shows that it used the frozen ones"
                raise Incomplete(RETRIEVAL, f"for `{case.id}`, the {side} {what}", [case.id])
            else:
                turn.chunks = _with_ids(turn.chunks or [], frozen)
                if changes := first_few(chunk_changes(frozen, turn.chunks), separator="; "):
                    detail = f"for `{case.id}`, the {side} didn't use the frozen chunks: {changes}"
                    raise Incomplete(RETRIEVAL, detail, [case.id])

    def _note_index(self, side: Side, said: dict[str, Any]) -> None:
        seen = self.indexes.setdefault(side, [])
        if said and said not in seen and len(seen) < _MOST_INDEX_VERSIONS:
            seen.append(said)

    def versions(self) -> dict[str, Any]:
        """Still to be redacted. A side has several entries if its index changed during the run."""
        found: dict[str, list[dict[str, Any]]] = {side: seen for side, seen in self.indexes.items() if seen}
        if configured := configured_index(self.suite):
            found["candidate"] = [configured | said for said in found.get("candidate", [{}])]
        return dict(sorted(found.items()))


def _with_ids(reported: list[Chunk], frozen: list[Chunk]) -> list[Chunk]:
    """An app may report a bare text where an id is expected."""
    ids = {chunk.id for chunk in frozen}
    by_text = {chunk.text: chunk for chunk in frozen}
    return [chunk if chunk.id in ids else by_text.get(chunk.id, chunk) for chunk in reported]
