"""What `evalveto compare` found. Like a report, it holds only what may be published."""

from typing import Any, Literal

from msgspec import Struct

from evalveto.formats.report import ModelUse, Scope
from evalveto.formats.results import SideResult

# Beside the reference. With `same`, no case differs; with `unclear`, those that do may be chance.
Standing = Literal["reference", "better", "worse", "unclear", "same"]


class Figures(Struct, kw_only=True):
    """Over the cases that were compared."""

    standing: Standing
    pass_rate: float
    delta: float | None = None
    interval: tuple[float, float] | None = None  # 95%, paired, of the delta
    better: int = 0  # cases
    worse: int = 0
    vetoes: int
    errors: int
    cost: float | None
    latency_p50_ms: float | None
    latency_p95_ms: float | None


class VariantResult(Struct, kw_only=True):
    name: str
    commit: str | None
    models: list[str]  # that say they answered
    model_calls: ModelUse
    figures: Figures | None = None
    fault: str | None = None  # why it has no figures


class DifferingCase(Struct, kw_only=True):
    id: str
    critical: bool
    input: Any  # beside whole answers; or its start, from a committed file
    results: list[SideResult]  # one for each variant that has figures


class VariantsReport(Struct, kw_only=True):
    format: Literal[1]
    variants: list[VariantResult]
    suite: str
    evalveto: str
    started: str
    scope: Scope
    has_own_prices: bool  # costs are then in their unit, and not in dollars
    compared: int
    left_out: int  # cases that some variant has no result for
    differing: list[DifferingCase]
    closed_differing: int
    notes: list[str]

    @property
    def measured(self) -> list[tuple[str, Figures]]:
        return [(variant.name, variant.figures) for variant in self.variants if variant.figures]

    @property
    def is_complete(self) -> bool:
        return not self.left_out and all(variant.figures for variant in self.variants)
