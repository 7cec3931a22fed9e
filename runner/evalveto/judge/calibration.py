"""How well a judge's verdicts agree with labels, and whether its record of that still speaks for it."""

import random
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Literal, NamedTuple

from evalveto.checks.judged import JudgedCheck
from evalveto.core.errors import Incomplete
from evalveto.core.files import display_path, read_text
from evalveto.core.rules import JUDGE
from evalveto.core.wording import first_few_names
from evalveto.formats.judge import Agreement, decode_calibration


class CalibrationState:
    def __init__(self, check: JudgedCheck, identity: str) -> None:
        """Raises SuiteError for a damaged record."""
        self.check, self.identity = check, identity
        file = check.record_file
        self.record = decode_calibration(read_text(file), display_path(file)) if file.exists() else None

    def _strangers(self, models: Collection[str]) -> list[str]:
        return sorted(model for model in models if self.record and model not in self.record.judge.answered_by)

    def state(self, models: Collection[str] = ()) -> Literal["current", "changed", "none"]:
        """`models` are those that answered: a name in the config can come to mean another."""
        if self.record is None:
            return "none"
        return "changed" if self.record.judge.digest != self.identity or self._strangers(models) else "current"

    def why_not_current(self, models: Collection[str] = ()) -> str | None:
        if (state := self.state(models)) == "current":
            return None
        what = "is not calibrated" if state == "none" else "has changed since it was calibrated"
        if strangers := self._strangers(models):
            what += f" (it now answers as {first_few_names(strangers)})"
        return f"judge of `{self.check.name}` {what}; run `evalveto calibrate`"

    def require(self) -> None:
        """Raises Incomplete where the suite asks for more agreement than is on record."""
        if (minimum := self.check.rubric.minimum_kappa) is None:
            return
        if why_not_current := self.why_not_current():
            raise Incomplete(JUDGE, f"`minimum_kappa` is set, and the {why_not_current}")
        assert self.record
        if (kappa := self.record.outcomes.kappa) < minimum:
            found = f"the judge of `{self.check.name}` has a kappa of {kappa:.3f}, below `minimum_kappa` ({minimum:g})"
            raise Incomplete(JUDGE, f"{found}; improve the rubric or the model, and run `evalveto calibrate`")


_DRAWS = 2000
_FEWEST_GROUPS = 10  # with fewer, the spread between groups says nothing
_PRIOR_GROUPS = 2
Cell = tuple[int, int]


class LabelAndVerdict(NamedTuple):
    label: int  # a position among the classes
    verdict: int
    group: Hashable  # answers to one input are not independent


def kappa(cells: Mapping[Cell, float]) -> float:
    """Zero where chance alone explains everything."""
    labelled: dict[int, float] = defaultdict(int)
    judged: dict[int, float] = defaultdict(int)
    for (label, verdict), weight in cells.items():
        labelled[label] += weight
        judged[verdict] += weight
    total = sum(cells.values())
    same = total * sum(weight for (label, verdict), weight in cells.items() if label == verdict)
    by_chance = sum(weight * judged[label] for label, weight in labelled.items())
    return max(-1, min(1, (same - by_chance) / (total**2 - by_chance))) if by_chance < total**2 else 0


def kappa_interval(pairs: Sequence[LabelAndVerdict], copies: int = 1) -> tuple[float, float]:
    """95%, by a seeded Bayesian bootstrap over groups.

    A plain bootstrap of ten perfect verdicts says 1 to 1. Two imagined groups, spread over all cells, prevent that.
    """
    groups: dict[Hashable, list[Cell]] = defaultdict(list)
    grouped = len({pair.group for pair in pairs}) >= _FEWEST_GROUPS
    for position, pair in enumerate(pairs):
        groups[pair.group if grouped else position // copies].append((pair.label, pair.verdict))
    alike = sorted(Counter(tuple(sorted(Counter(cells).items())) for cells in groups.values()).items())
    classes = sorted({pair.label for pair in pairs} | {pair.verdict for pair in pairs})
    prior = _PRIOR_GROUPS / len(classes) ** 2
    size = len(pairs) / len(groups)
    weight_of = random.Random(0).gammavariate

    def draw() -> float:
        cells = {(label, verdict): weight_of(prior, size) for label in classes for verdict in classes}
        for counts, times in alike:
            weight = weight_of(times, 1)
            for cell, count in counts:
                cells[cell] += weight * count
        return kappa(cells)

    draws = sorted(draw() for _ in range(_DRAWS))
    return draws[_DRAWS // 40], draws[-_DRAWS // 40 - 1]


def agreement(pairs: Sequence[LabelAndVerdict], classes: list[str], copies: int = 1) -> Agreement:
    """So many `copies` in a row stand for one label."""
    cells = Counter((pair.label, pair.verdict) for pair in pairs)
    value, (low, high) = kappa(cells), kappa_interval(pairs, copies)
    positions = range(len(classes))
    return Agreement(
        classes=classes,
        confusion=[[cells[label, verdict] for verdict in positions] for label in positions],
        agreement=sum(cells[position, position] for position in positions) / len(pairs),
        kappa=value,
        interval=(round(min(low, value), 4), round(max(high, value), 4)),
    )
