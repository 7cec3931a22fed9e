"""The shape of checks that ask one yes-or-no question, of the answer or one field, and can be turned round."""

from typing import Annotated, Any

from msgspec import Meta

from evalveto.checks.base import PASSED, Check, Context, Finding, Settings, failed
from evalveto.checks.reading import kind_of, not_an_object, stated
from evalveto.core.paths import MISSING, lookup
from evalveto.formats.case import Case
from evalveto.formats.declare import Affects, about


# Under `negate` every limit works the other way round, so no setting of these checks has a safe direction.
class NegatableSettings(Settings):
    negate: Annotated[bool, about("Pass where the check would fail, and the reverse.", Affects.GRADES)] = False


class FieldSettings(NegatableSettings):
    field: Annotated[
        Annotated[str, Meta(min_length=1)] | None, about("A path in the answer. Default: all of it.", Affects.GRADES)
    ] = None


class Unanswerable(Exception):
    """The question has no yes or no for this answer, so `negate` leaves the finding as it is."""

    def __init__(self, finding: Finding) -> None:
        self.finding = finding


class FieldCheck(Check):
    settings: FieldSettings

    def holds(self, value: Any, context: Context) -> bool:
        raise NotImplementedError

    def explain(self, value: Any, context: Context) -> str:
        """Why it failed: `holds` was false or, under `negate`, true."""
        raise NotImplementedError

    def run(self, context: Context) -> Finding:
        value = context.field(self.settings.field)
        if value is MISSING:
            cause = "" if isinstance(context.data, dict) else f": {not_an_object(context)}"
            return failed(f"{self.subject} is missing{cause}")
        try:
            is_met = self.holds(value, context) != self.settings.negate
        except Unanswerable as stop:
            return stop.finding
        return PASSED if is_met else failed(self.explain(value, context))

    @property
    def subject(self) -> str:
        return f"`{self.settings.field}`" if self.settings.field else "the answer"

    def said(self, value: Any) -> str:
        """The start of a detail, to be followed by a verb. Only a field's value is shown."""
        return f"{stated(self.settings.field, value)}, which" if self.settings.field else "the answer"

    def wrong_kind(self, value: Any, wanted: str) -> Unanswerable:
        return Unanswerable(failed(f"{self.subject} is {kind_of(value)}, not {wanted}"))

    def reference(self, case: Case) -> Any:
        """The case's `expected`, or its entry for this check's field; MISSING where it has none."""
        if self.settings.field and isinstance(case.expected, dict):
            return lookup(case.expected, self.settings.field)
        return MISSING if case.expected is None else case.expected

    def wanting(self, what: str) -> str:
        place = f"`expected` or `expected.{self.settings.field}`" if self.settings.field else "`expected`"
        return f"give it {what} as {place}, or give the check a `value`"
