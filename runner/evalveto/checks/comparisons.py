"""Comparing the answer, or one field, with a value: equals, contains, regex, length and number."""

import re
from contextlib import suppress
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta

from evalveto.checks.base import Context, Surroundings
from evalveto.checks.negatable import FieldCheck, FieldSettings
from evalveto.checks.reading import answer_text, fold, listed, readable, stated
from evalveto.checks.safety import Fragment
from evalveto.core.paths import MISSING
from evalveto.core.patterns import user_pattern
from evalveto.core.values import as_text, exact, parse_json, same
from evalveto.core.wording import count, quote
from evalveto.formats.case import Case
from evalveto.formats.config import NotNegative
from evalveto.formats.declare import Affects, about

Size = Annotated[int, Meta(ge=0)]


class TextSettings(FieldSettings):
    ignore_case: Annotated[bool, about("Take capital and small letters as the same.", Affects.GRADES)] = False


class EqualsSettings(TextSettings):
    value: Annotated[Any, about("Default: the case's `expected`.", Affects.GRADES)] = UNSET


class Equals(FieldCheck):
    settings: EqualsSettings

    def _wanted(self, case: Case) -> Any:
        return self.reference(case) if self.settings.value is UNSET else self.settings.value

    def lacks(self, case: Case) -> str | None:
        return self.wanting("a value") if self._wanted(case) is MISSING else None

    def holds(self, value: Any, context: Context) -> bool:
        wanted = self._wanted(context.case)
        if not (isinstance(wanted, str) and isinstance(value, str)):
            return same(value if self.settings.field else context.data, wanted)
        if not self.settings.field:
            value, wanted = value.strip(), wanted.strip()
        return fold(value) == fold(wanted) if self.settings.ignore_case else value == wanted

    def explain(self, value: Any, context: Context) -> str:
        if self.settings.negate:
            return f"{self.said(value)} is the value that it must not be"
        wanted = quote(self._wanted(context.case))
        field = self.settings.field
        return f"{stated(field, value)}, expected {wanted}" if field else f"the answer is not {wanted}"


class ContainsSettings(TextSettings):
    value: Annotated[Fragment | None, about("One fragment. Default: the case's `expected`.", Affects.GRADES)] = None
    all: Annotated[list[Fragment], about("Fragments that must all be there.", Affects.GRADES)] = []
    any: Annotated[list[Fragment], about("Fragments of which one must be there.", Affects.GRADES)] = []


class Contains(FieldCheck):
    settings: ContainsSettings

    def _required(self, case: Case) -> list[Any]:
        settings = self.settings
        if settings.value or settings.all or settings.any:
            return [settings.value, *settings.all] if settings.value else settings.all
        reference = self.reference(case)
        return reference if isinstance(reference, list) else [reference]

    def lacks(self, case: Case) -> str | None:
        required = self._required(case)
        is_usable = all(item != "" and type(item) in (str, int, float) for item in required)
        return None if is_usable and (required or self.settings.any) else self.wanting("text or a list of texts")

    def _found(self, fragments: list[Any], value: Any, context: Context) -> list[Any]:
        key = fold if self.settings.ignore_case else str
        if self.settings.field and isinstance(value, list):
            items = {key(readable(item)) for item in value}
            return [fragment for fragment in fragments if key(as_text(fragment)) in items]
        text = key(answer_text(context, self.settings.field))
        return [fragment for fragment in fragments if key(as_text(fragment)) in text]

    def holds(self, value: Any, context: Context) -> bool:
        required, choices = self._required(context.case), self.settings.any
        found = self._found(required + choices, value, context)
        return all(item in found for item in required) and (not choices or any(item in found for item in choices))

    def explain(self, value: Any, context: Context) -> str:
        required, choices = self._required(context.case), self.settings.any
        found = self._found(required + choices, value, context)
        if self.settings.negate:
            return f"{self.said(value)} contains {listed(found)}"
        if absent := [item for item in required if item not in found]:
            return f"{self.said(value)} doesn't contain {listed(absent)}"
        return f"{self.said(value)} contains none of {listed(choices)}"


class RegexSettings(TextSettings):
    pattern: Annotated[str, about("A Python regular expression, searched for anywhere.", Affects.GRADES)] = ""


class Regex(FieldCheck):
    settings: RegexSettings

    def __init__(self, settings: RegexSettings, surroundings: Surroundings) -> None:
        super().__init__(settings, surroundings)
        if not settings.pattern:
            raise ValueError("it has nothing to check; give it a `pattern`")
        self._pattern = user_pattern(settings.pattern, "pattern", re.IGNORECASE if settings.ignore_case else 0)

    def holds(self, value: Any, context: Context) -> bool:
        return self._pattern.search(answer_text(context, self.settings.field)) is not None

    def explain(self, value: Any, context: Context) -> str:
        verb = "matches the forbidden pattern" if self.settings.negate else "doesn't match"
        return f"{self.said(value)} {verb} {quote(self.settings.pattern)}"


class LengthSettings(FieldSettings):
    minimum: Annotated[Size | None, about("The shortest length that passes.", Affects.GRADES)] = None
    maximum: Annotated[Size | None, about("The longest length that passes.", Affects.GRADES)] = None
    unit: Annotated[Literal["characters", "words"], about("A list counts its items.", Affects.GRADES)] = "characters"


class Length(FieldCheck):
    settings: LengthSettings

    def __init__(self, settings: LengthSettings, surroundings: Surroundings) -> None:
        super().__init__(settings, surroundings)
        if not settings.minimum and settings.maximum is None:
            raise ValueError("it has nothing to check; give it a `maximum`, or a `minimum` above 0")
        if settings.maximum is not None and (settings.minimum or 0) > settings.maximum:
            raise ValueError("`minimum` is above `maximum`, so no length fits; swap them")

    def _measure(self, value: Any, context: Context) -> tuple[int, str]:
        if isinstance(items := value if self.settings.field else context.data, list):
            return len(items), "item"
        if self.settings.field and not isinstance(value, str):
            raise self.wrong_kind(value, "text or a list")
        text = answer_text(context, self.settings.field)
        return (len(text.split()), "word") if self.settings.unit == "words" else (len(text), "character")

    def holds(self, value: Any, context: Context) -> bool:
        size, _ = self._measure(value, context)
        return size >= (self.settings.minimum or 0) and (self.settings.maximum is None or size <= self.settings.maximum)

    def explain(self, value: Any, context: Context) -> str:
        words = ("fewer than", "more than", " or ") if self.settings.negate else ("at least", "at most", " and ")
        limits = zip(words, (self.settings.minimum, self.settings.maximum), strict=False)
        wanted = words[2].join(f"{word} {limit:,}" for word, limit in limits if limit is not None)
        return f"{self.subject} has {count(*self._measure(value, context))}, expected {wanted}"


class NumberSettings(FieldSettings):
    value: Annotated[int | float | None, about("Default: the case's `expected`.", Affects.GRADES)] = None
    tolerance: Annotated[NotNegative, about("How far off the number may be.", Affects.GRADES)] = 0
    relative_tolerance: Annotated[NotNegative, about("The same, as a share of the value.", Affects.GRADES)] = 0


class Number(FieldCheck):
    settings: NumberSettings

    def __init__(self, settings: NumberSettings, surroundings: Surroundings) -> None:
        super().__init__(settings, surroundings)
        try:
            self._absolute, self._relative, _ = map(
                exact, (settings.tolerance, settings.relative_tolerance, settings.value or 0)
            )
        except ValueError:
            raise ValueError("`value` and the tolerances must be finite numbers") from None

    def _wanted(self, case: Case) -> Any:
        wanted = self.reference(case) if self.settings.value is None else self.settings.value
        if isinstance(wanted, str):  # as a CSV cell is
            with suppress(ValueError):
                return parse_json(wanted)
        return wanted

    def lacks(self, case: Case) -> str | None:
        return None if type(self._wanted(case)) in (int, float) else self.wanting("a number")

    def holds(self, value: Any, context: Context) -> bool:
        number = context.value(self.settings.field)
        if type(number) not in (int, float):
            raise self.wrong_kind(number, "a number")
        if number == (wanted := self._wanted(context.case)):
            return True
        target = exact(wanted)
        return abs(exact(number) - target) <= max(self._absolute, self._relative * abs(target))

    def explain(self, value: Any, context: Context) -> str:
        margins = [f"{self.settings.tolerance:g}"] if self._absolute else []
        margins += [f"{self.settings.relative_tolerance * 100:g}%"] if self._relative else []
        near = f"within {' or '.join(margins)} of" if margins else "equal to"
        return (
            f"{self.said(value)} is {'' if self.settings.negate else 'not '}{near} {quote(self._wanted(context.case))}"
        )
