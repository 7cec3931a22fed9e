"""Whether a judge's calibration still speaks for it."""

from collections.abc import Collection
from typing import Literal

from evalveto.checks.judged import JudgedCheck
from evalveto.core.errors import Incomplete
from evalveto.core.files import read_text, shown
from evalveto.core.rules import JUDGE
from evalveto.core.wording import some_named
from evalveto.formats.calibration import decode_calibration


class Standing:
    def __init__(self, check: JudgedCheck, identity: str) -> None:
        """Raises SuiteError for a damaged record."""
        self.check, self.identity = check, identity
        file = check.record_file
        self.record = decode_calibration(read_text(file), shown(file)) if file.exists() else None

    def _strangers(self, models: Collection[str]) -> list[str]:
        return sorted(model for model in models if self.record and model not in self.record.judge.answered_by)

    def state(self, models: Collection[str] = ()) -> Literal["current", "changed", "none"]:
        """`models` are those that answered: a name in the config can come to mean another."""
        if self.record is None:
            return "none"
        return "changed" if self.record.judge.digest != self.identity or self._strangers(models) else "current"

    def doubt(self, models: Collection[str] = ()) -> str | None:
        if (state := self.state(models)) == "current":
            return None
        what = "is not calibrated" if state == "none" else "has changed since it was calibrated"
        if strangers := self._strangers(models):
            what += f" (it now answers as {some_named(strangers)})"
        return f"judge of `{self.check.name}` {what}; run `evalveto calibrate`"

    def require(self) -> None:
        """Raises Incomplete where the suite asks for more agreement than is on record."""
        if (minimum := self.check.rubric.minimum_kappa) is None:
            return
        if doubt := self.doubt():
            raise Incomplete(JUDGE, f"`minimum_kappa` is set, and the {doubt}")
        assert self.record
        if (kappa := self.record.outcomes.kappa) < minimum:
            found = f"the judge of `{self.check.name}` has a kappa of {kappa:.3f}, below `minimum_kappa` ({minimum:g})"
            raise Incomplete(JUDGE, f"{found}; improve the rubric or the model, and run `evalveto calibrate`")
