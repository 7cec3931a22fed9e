"""Comparing the answer, or one field, with a value: equals, contains, regex, length and number. Each can be negated."""

import re
import unicodedata
from collections.abc import Iterator
from fractions import Fraction
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta
from msgspec.structs import replace

from evalveto.checks.answer.fields import ONE_OF
from evalveto.checks.base import PASSED, Check, Context, Finding, Settings, Surroundings, failed
from evalveto.checks.reading import (
    answer_text,
    every_reading,
    exact_json,
    exact_text,
    leaf_texts,
    listed,
    not_an_object,
    readable,
    stated,
    type_in_words,
)
from evalveto.checks.reasoning import names_reasoning
from evalveto.checks.text import (
    Whole,
    Wording,
    as_number,
    count_words,
    is_blank,
    numbers_in,
    numbers_named_in,
    plain,
    rendered,
    same_text,
    unmarked,
)
from evalveto.core.patterns import JAVASCRIPT_SPACE, code_units, compiled, from_javascript, user_pattern
from evalveto.core.values import MISSING, as_text, exact, lookup, same
from evalveto.core.wording import pluralize, quote
from evalveto.formats.case import Case
from evalveto.formats.config import NotNegative
from evalveto.formats.declare import Affects, about

Fragment = Annotated[str, Meta(min_length=1)]
ANY_OF = "any_of"


# Under `negate` every limit works the other way round, so no setting of these checks has a safe direction.
class NegatableSettings(Settings):
    negate: Annotated[bool, about("Pass where the check would fail, and the reverse.", Affects.GRADES)] = False


class FieldSettings(NegatableSettings):
    field: Annotated[
        Annotated[str, Meta(min_length=1)] | None,
        about("The path of the part of the answer to check. Default: all of it.", Affects.GRADES),
    ] = None


class ReadingSettings(FieldSettings):
    exact: Annotated[
        bool, about("Read the very characters, reasoning included; an empty answer is like any other.", Affects.GRADES)
    ] = False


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

    @property
    def answer_fields(self) -> tuple[str, ...] | None:
        return (self.settings.field,) if self.settings.field else None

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
        return Unanswerable(failed(f"{self.subject} is {type_in_words(value)}, not {wanted}"))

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

    def is_loosened(self, old: Case, new: Case) -> bool:
        if not self.lacks(replace(old, expected=None)):  # it doesn't compare with `expected`
            return False
        before, after = self.reference(old), self.reference(new)
        return MISSING in (before, after) or not same(before, after)

    def references(self, case: Case) -> list[Any]:
        """Each reference that the case accepts."""
        reference = self.reference(case)
        choices = choices_in(reference)
        return choices if choices is not None else [] if reference is MISSING else [reference]

    def wanting(self, what: str) -> str:
        place = f"`expected` or `expected.{self.settings.field}`" if self.settings.field else "`expected`"
        return f"give it {what} as {place}, or give the check a `value`"


class ReadingCheck(FieldCheck):
    """It reads text as a person would or, with `exact`, as a program does."""

    settings: ReadingSettings
    reads_wording = True

    def run(self, context: Context) -> Finding:
        return super().run(context.whole if self.settings.exact else context)

    def accepts_empty(self, context: Context) -> bool:
        return (
            self.settings.exact
            or (not self.settings.negate and self.asks_for_empty(context))
            or super().accepts_empty(context)
        )

    def asks_for_empty(self, context: Context) -> bool:
        """What a search finds beside a blank reply, such as an echo of the question, doesn't excuse it."""
        return bool(self.settings.field) or not context.lacks_reply


Size = Annotated[int, Meta(ge=0)]
_CONDITION = r"\$|(?<!\[)\^|\\[AbBGmMzZ]|\(\?<?[=!(]|\(\*"  # in a pattern: an anchor or a lookaround
_LITERALS = r"\\[^AGZz*`]|\[\^?\]?(?:\\[^*`]|[^\]\\*`])*+\]"  # escapes and classes, but for those of `_FORM`
_FORM = r"[$^`]|\\[AGZz*]|\[(?:\\.|[^\]\\*])*+\*"  # an anchor, a backtick or a literal star
_SYNTAX = r"\\[pPN]\{[^}]*\}|\\u[0-9a-fA-F]{4}|\\.|\[(?:\\.|[^\]\\])*\]|\(\?P?<\w+>|\(\?[a-z]+"
_WORD = f"[^{JAVASCRIPT_SPACE}]+"
_CITATION = r"\[[0-9]{1,2}\]"


def _one_of(values: list[Any]) -> str:
    return f"{'one of ' if len(values) > 1 else ''}{listed(values)}"


class TextSettings(ReadingSettings):
    ignore_case: Annotated[bool, about("Take capital and small letters as the same.", Affects.GRADES)] = False

    def cased(self, value: Any) -> str:
        """What `exact` compares."""
        return exact_text(value).lower() if self.ignore_case else exact_text(value)


class EqualsSettings(TextSettings):
    value: Annotated[Any, about("The value to compare with. Default: the case's `expected`.", Affects.GRADES)] = UNSET


class Equals(ReadingCheck):
    settings: EqualsSettings

    def _wanted(self, context: Context) -> list[Any]:
        if self.settings.value is not UNSET:
            return [self.settings.value]
        reference = self.reference(context.case)
        is_text = not (self.settings.field or isinstance(context.data, dict | list))
        if is_text and reference and isinstance(reference, list):  # no text equals a list, so it lists references
            return reference
        return self.references(context.case)

    def lacks(self, case: Case) -> str | None:
        return self.wanting("a value") if self.settings.value is UNSET and not self.references(case) else None

    def asks_for_empty(self, context: Context) -> bool:
        return True

    def _equals(self, value: Any, wanted: Any, context: Context) -> bool:
        if self.settings.exact and isinstance(wanted, str):
            return self.settings.cased(value) == self.settings.cased(wanted)
        if self.settings.exact:
            return same(exact_json(value), wanted)
        if not (isinstance(wanted, str) and isinstance(value, str)):
            return same(value if self.settings.field else context.data, wanted)
        if not self.settings.field:
            value, wanted = value.strip(), wanted.strip()
        return same_text(value, wanted, self.settings.ignore_case)

    def holds(self, value: Any, context: Context) -> bool:
        return any(self._equals(value, wanted, context) for wanted in self._wanted(context))

    def explain(self, value: Any, context: Context) -> str:
        if self.settings.negate:
            return f"{self.said(value)} is the value that it must not be"
        wanted, field = _one_of(self._wanted(context)), self.settings.field
        return f"{stated(field, value)}, expected {wanted}" if field else f"the answer is not {wanted}"


class ContainsSettings(TextSettings):
    value: Annotated[
        Fragment | None, about("One fragment that must be there. Default: the case's `expected`.", Affects.GRADES)
    ] = None
    all: Annotated[list[Fragment], about("Fragments that must all be there.", Affects.GRADES)] = []
    any: Annotated[list[Fragment], about("Fragments of which one must be there.", Affects.GRADES)] = []


class Contains(ReadingCheck):
    settings: ContainsSettings

    @property
    def _has_own_value(self) -> bool:
        return bool(self.settings.value or self.settings.all or self.settings.any)

    def _wanted(self, case: Case) -> tuple[list[Any], list[Any]]:
        """The fragments that must all be there, and those of which one must."""
        settings = self.settings
        if self._has_own_value:
            return [settings.value, *settings.all] if settings.value else settings.all, settings.any
        reference = self.reference(case)
        if (choices := choices_in(reference)) is not None:
            return [], choices
        return reference if isinstance(reference, list) else [reference], []

    def lacks(self, case: Case) -> str | None:
        required, choices = self._wanted(case)
        is_usable = all(type(item) in (str, int, float) and not is_blank(str(item)) for item in required + choices)
        if self._has_own_value or (is_usable and (required or choices)):
            return None
        return self.wanting("text or a list of texts")

    def reads_reasoning(self, context: Context) -> bool:
        required, choices = self._wanted(context.case)
        return self.settings.negate or any(names_reasoning(str(item)) for item in required + choices)

    def _found(self, fragments: list[Any], value: Any, context: Context) -> list[Any]:
        field, ignore_case = self.settings.field, self.settings.ignore_case
        if self.settings.exact:
            text = self.settings.cased(value)
            return [fragment for fragment in fragments if self.settings.cased(fragment) in text]
        if field and isinstance(value, list):
            items = [readable(item) for item in value]
            return [one for one in fragments if any(same_text(item, as_text(one), ignore_case) for item in items)]
        wording = Wording([(every_reading if self.settings.negate else answer_text)(context, field)], ignore_case)
        # A fragment may be a word's stem, but a reference is the answer itself: `valid` is not in `invalid`.
        whole: Whole = "numbers" if self._has_own_value or self.settings.negate else "words"

        def is_there(fragment: str) -> bool:
            if wording.has(fragment, whole):
                return True
            number = as_number(plain(fragment))
            texts = () if number is None else leaf_texts(context.value(field))
            return any(number in numbers_named_in(plain(text)) for text in texts)

        return [fragment for fragment in fragments if is_there(as_text(fragment))]

    def holds(self, value: Any, context: Context) -> bool:
        required, choices = self._wanted(context.case)
        found = self._found(required + choices, value, context)
        return all(item in found for item in required) and (not choices or any(item in found for item in choices))

    def explain(self, value: Any, context: Context) -> str:
        required, choices = self._wanted(context.case)
        found = self._found(required + choices, value, context)
        if self.settings.negate:
            return f"{self.said(value)} contains {listed(found)}"
        if absent := [item for item in required if item not in found]:
            return f"{self.said(value)} doesn't contain {listed(absent)}"
        return f"{self.said(value)} contains none of {listed(choices)}"


class RegexSettings(TextSettings):
    pattern: Annotated[str, about("A regular expression, searched for anywhere.", Affects.GRADES)] = ""
    syntax: Annotated[Literal["python", "javascript"], about("The dialect of the pattern.", Affects.GRADES)] = "python"


class Regex(ReadingCheck):
    settings: RegexSettings

    def __init__(self, settings: RegexSettings, surroundings: Surroundings) -> None:
        super().__init__(settings, surroundings)
        if not settings.pattern:
            raise ValueError("it has nothing to check; give it a `pattern`")
        pattern = from_javascript(settings.pattern) if settings.syntax == "javascript" else settings.pattern
        self._pattern = user_pattern(pattern, "pattern", re.IGNORECASE if settings.ignore_case else 0)
        if not compiled(_CONDITION).search(settings.pattern) and self._pattern.search(""):
            raise ValueError("`pattern` matches every text, since all of it is optional; put it between `^` and `$`")
        # One with no words of its own, such as `^[ -~]*$`, is about the very characters.
        self._spells_words = bool(re.search(r"[^\W\d_]{2}", compiled(_SYNTAX).sub(" ", settings.pattern)))
        # Negated, one that matches the empty text, such as `^[^*]*$`, demands something, which may be markup.
        is_a_ban = settings.negate and not self._pattern.search("")
        is_about_form = compiled(_FORM).search(compiled(_LITERALS).sub(" ", settings.pattern))
        self._skips_markup = is_a_ban or not (settings.negate or is_about_form)

    def reads_reasoning(self, context: Context) -> bool:
        return self.settings.negate or names_reasoning(self.settings.pattern)

    def asks_for_empty(self, context: Context) -> bool:
        """`^(yes)?$` asks for it; `^[^<]*$` only forbids."""
        return super().asks_for_empty(context) and not self._pattern.search("some text")

    def _readings(self, text: str) -> Iterator[str]:
        yield text
        form = plain if self._spells_words else str
        yield form(text)
        if self._skips_markup:
            yield (bare := form(unmarked(text)))
            yield rendered(bare)

    def holds(self, value: Any, context: Context) -> bool:
        settings, previous = self.settings, None
        for text in [exact_text(value)] if settings.exact else self._readings(answer_text(context, settings.field)):
            if text != previous and self._pattern.search(code_units(text) if settings.syntax == "javascript" else text):
                return True
            previous = text
        return False

    def explain(self, value: Any, context: Context) -> str:
        verb = "matches the forbidden pattern" if self.settings.negate else "doesn't match"
        return f"{self.said(value)} {verb} {quote(self.settings.pattern)}"


class LengthSettings(ReadingSettings):
    minimum: Annotated[Size | None, about("The shortest length that passes.", Affects.GRADES)] = None
    maximum: Annotated[Size | None, about("The longest length that passes.", Affects.GRADES)] = None
    unit: Annotated[
        Literal["characters", "words"],
        about("What to count in a text. Of a list, the items are counted.", Affects.GRADES),
    ] = "characters"


class Length(ReadingCheck):
    settings: LengthSettings

    def __init__(self, settings: LengthSettings, surroundings: Surroundings) -> None:
        super().__init__(settings, surroundings)
        if not settings.minimum and settings.maximum is None:
            raise ValueError("it has nothing to check; give it a `maximum`, or a `minimum` above 0")
        if settings.maximum is not None and (settings.minimum or 0) > settings.maximum:
            raise ValueError("`minimum` is above `maximum`, so no length fits; swap them")

    def _measure(self, value: Any, context: Context) -> tuple[int, str]:
        if self.settings.exact:
            text = exact_text(value)
            return (
                (len(compiled(_WORD).findall(text)), "word")
                if self.settings.unit == "words"
                else (len(text), "character")
            )
        if isinstance(items := value if self.settings.field else context.data, list):
            return len(items), "item"
        if self.settings.field and not isinstance(value, str):
            raise self.wrong_kind(value, "text or a list")
        text = answer_text(context, self.settings.field)
        if self.settings.unit == "words":
            return count_words(text), "word"
        return len(unicodedata.normalize("NFC", text)), "character"

    def asks_for_empty(self, context: Context) -> bool:
        return self.settings.maximum == 0

    def holds(self, value: Any, context: Context) -> bool:
        size, _ = self._measure(value, context)
        return size >= (self.settings.minimum or 0) and (self.settings.maximum is None or size <= self.settings.maximum)

    def explain(self, value: Any, context: Context) -> str:
        words = ("fewer than", "more than", " or ") if self.settings.negate else ("at least", "at most", " and ")
        limits = zip(words, (self.settings.minimum, self.settings.maximum), strict=False)
        wanted = words[2].join(f"{word} {limit:,}" for word, limit in limits if limit is not None)
        return f"{self.subject} has {pluralize(*self._measure(value, context))}, expected {wanted}"


class NumberSettings(FieldSettings):
    value: Annotated[
        int | float | None, about("The number to compare with. Default: the case's `expected`.", Affects.GRADES)
    ] = None
    tolerance: Annotated[NotNegative, about("How far off the number may be.", Affects.GRADES)] = 0
    relative_tolerance: Annotated[
        NotNegative, about("How far off it may be as a share of `value`: 0.05 is 5%.", Affects.GRADES)
    ] = 0
    pick: Annotated[
        Literal["only", "first", "last"] | None, about("Which of the numbers in a text is the answer.", Affects.GRADES)
    ] = None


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

    def _wanted(self, case: Case) -> list[Any]:
        """Each acceptable number; None for a reference that isn't one."""
        if self.settings.value is not None:
            return [self.settings.value]
        reference = self.reference(case)
        return [_stated_number(item) for item in (reference if isinstance(reference, list) else self.references(case))]

    def lacks(self, case: Case) -> str | None:
        wanted = self._wanted(case)
        return None if wanted and None not in wanted else self.wanting("a number")

    def given(self, context: Context) -> Fraction:
        value, pick = context.value(self.settings.field), self.settings.pick
        if type(value) in (int, float):
            return exact(value)
        # A program reads a field, and would trip over text where it had a number.
        if not isinstance(value, str) or (self.settings.field and not pick):
            raise self.wrong_kind(value, "a number")
        numbers = numbers_in(compiled(_CITATION).sub(" ", plain(value)))
        if not numbers:
            raise Unanswerable(failed(f"{self.subject} has no number in digits"))
        if pick in (None, "only") and len(set(numbers)) > 1:
            raise Unanswerable(
                failed(f"{self.subject} has {len(set(numbers)):,} different numbers; set `pick` to `first` or `last`")
            )
        return Fraction(numbers[-1 if pick == "last" else 0])

    def holds(self, value: Any, context: Context) -> bool:
        number = self.given(context)
        targets = map(exact, self._wanted(context.case))
        return any(abs(number - target) <= max(self._absolute, self._relative * abs(target)) for target in targets)

    def explain(self, value: Any, context: Context) -> str:
        margins = [f"{self.settings.tolerance:g}"] if self._absolute else []
        margins += [f"{self.settings.relative_tolerance * 100:g}%"] if self._relative else []
        near = f"within {' or '.join(margins)} of" if margins else "equal to"
        wanted = _one_of(self._wanted(context.case))
        return f"{self.said(value)} is {'' if self.settings.negate else 'not '}{near} {wanted}"


def _stated_number(reference: Any) -> int | float | None:
    """A spreadsheet's cell is text, and may have a separator, a currency or a percent sign."""
    if not isinstance(reference, str):
        return reference if type(reference) in (int, float) else None
    number = as_number(plain(reference).strip("$€£¥₹% \t\n"))
    return None if number is None else int(number) if number == int(number) else float(number)
