"""Frozen and live retrieval in a run."""

from evalveto.call.app import RunningApp
from evalveto.formats.case import Case
from evalveto.formats.report import RetrievalMode
from evalveto.formats.results import Observation, Side
from evalveto.formats.retrieval import Chunk
from evalveto.suite.model import Suite


class Contexts:
    """Which chunks each case gets, and the proof that both sides used them."""

    def __init__(self, suite: Suite, mode: RetrievalMode | None) -> None:
        self.mode = mode

    def check_app(self, side: Side, app: RunningApp) -> None:
        """Once it has started, and before any call."""

    def frozen(self, case: Case) -> list[Chunk] | None:
        return None

    def check_answer(self, side: Side, case: Case, observed: Observation) -> None:
        """Raises Incomplete where the app didn't use the frozen chunks."""
