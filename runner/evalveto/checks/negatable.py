"""The shape of checks that ask one yes-or-no question, of the answer or one field, and can be turned round."""

from typing import Annotated, Any

from msgspec import Meta

from evalveto.checks.base import PASSED, Check, Context, Finding, Settings, failed
from evalveto.checks.fields import ONE_OF
from evalveto.checks.reading import kind_of, not_an_object, stated
from evalveto.core.paths import MISSING, lookup
from evalveto.formats.case import Case
from evalveto.formats.declare import Affects, about

ANY_OF = "any_of"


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


def choices_in(reference: Any) -> list[Any] | None:
    """The references of `{"any_of": [...]}`."""
    is_choice = isinstance(reference, dict) and len(reference) == 1 and isinstance(reference.get(ANY_OF), list)
    return reference[ANY_OF] if is_choice else None


class FieldCheck(Check):
    settings: FieldSettings

    def holds(self, value: Any, context: Context) -> bool:
        raise NotImplementedError

    def explain(self, value: Any, context: Context) -> str:
        """Why it failed: `holds` was false or, under `negate`, true."""
        raise NotImplementedError

    def reads_reasoning(self, context: Context) -> bool:
        """Whether the model's reasoning counts as part of the answer, where the check can read the two together."""
        return False

    def run(self, context: Context) -> Finding:
        whole = context.whole
        if whole is not context and whole.field(self.settings.field) is not MISSING and self.reads_reasoning(context):
            context = whole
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
        field, expected = self.settings.field, case.expected
        if not (field and isinstance(expected, dict)) or choices_in(expected) is not None:
            return MISSING if expected is None else expected
        if (own := lookup(expected, field)) is MISSING and isinstance(
            options := lookup(expected, field + ONE_OF), list
        ):
            return {ANY_OF: options}
        return own

    def references(self, case: Case) -> list[Any]:
        """Each reference that the case accepts."""
        reference = self.reference(case)
        choices = choices_in(reference)
        return choices if choices is not None else [] if reference is MISSING else [reference]

    def wanting(self, what: str) -> str:
        place = f"`expected` or `expected.{self.settings.field}`" if self.settings.field else "`expected`"
        return f"give it {what} as {place}, or give the check a `value`"
