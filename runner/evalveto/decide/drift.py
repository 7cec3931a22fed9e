"""What the base branch did to the cases since the baseline."""

from evalveto.decide.comparison import Comparison
from evalveto.formats.report import Drift
from evalveto.formats.results import SideResult
from evalveto.metrics.quality import passes


def drift(comparison: Comparison) -> Drift:
    """The two older versions never run as a pair. So a case counts only if the candidate clearly differs from one."""
    found = Drift(regressed=[], fixed=[], approved=[])
    for case in comparison.cases:
        if not (case.base and case.baseline):
            continue
        beside_baseline = comparison.beside_baseline[case.id].shift.change
        is_clear = beside_baseline != "uncompared" and {case.change, beside_baseline} & {"regressed", "fixed"}
        gain = _mostly_passes(case.base) - _mostly_passes(case.baseline) if is_clear else 0
        if case.change == "inherited" or gain < 0:
            found.regressed.append(case.id)
        elif gain > 0:
            found.fixed.append(case.id)
    found.approved = [name for name in found.regressed if name in comparison.standing]
    return found


def _mostly_passes(side: SideResult) -> bool:
    return 2 * passes(side.runs) > len(side.runs)
