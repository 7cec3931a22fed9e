"""What a case would have to expect for a failed check to pass, where the answer leaves no doubt about it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from evalveto.checks.answer.comparisons import ANY_OF, Equals, Number, Unanswerable, choices_in
from evalveto.checks.answer.fields import ONE_OF, ExpectedFields, mismatches
from evalveto.checks.base import Check, Context
from evalveto.checks.judged import JudgedCheck
from evalveto.checks.reading import exact_text
from evalveto.core.errors import SuiteError
from evalveto.core.values import MISSING, Route, lookup, route_to, value_at
from evalveto.formats.case import Case


class Adoption(NamedTuple):
    route: Route | None  # in `expected`; None for the check's own `value`
    value: Any


NOTHING_TO_TAKE = "no value of the answer can take the place of what it asks for, so edit the case by hand"


def can_adopt(check: Check) -> bool:
    """Whether any answer could give it a value."""
    if isinstance(check, Equals | Number):
        return not check.settings.negate
    return isinstance(check, ExpectedFields) or (isinstance(check, JudgedCheck) and "expected" in check.sees)


def adoptions(check: Check, context: Context) -> list[Adoption]:
    """For an answer that fails the check. Raises SuiteError, which says why there is nothing to adopt."""
    if not context.has_content:
        raise SuiteError("the answer is empty")
    if isinstance(check, ExpectedFields):
        return list(_fields(context.data, context.case.expected, ()))
    if isinstance(check, Equals | Number) and can_adopt(check):
        return [_compared(check, context)]
    if isinstance(check, JudgedCheck) and can_adopt(check):
        answer = context.field(check.rubric.field)
        if isinstance(answer, str) and isinstance(context.case.expected, str):
            return [Adoption((), answer.strip())]
    raise SuiteError(NOTHING_TO_TAKE)


def _fields(data: Any, expected: dict[str, Any], within: Route) -> Iterator[Adoption]:
    for key in dict(mismatches(data, expected)):
        wanted, value = expected[key], lookup(data, key)
        if value is MISSING and isinstance(wanted, list) and key.endswith(ONE_OF):
            yield Adoption((*within, key), [*wanted, _present(data, key.removesuffix(ONE_OF))])
        elif isinstance(wanted, dict) and wanted and isinstance(value, dict):
            yield from _fields(value, wanted, (*within, key))
        else:
            yield Adoption((*within, key), _present(data, key))


def _present(data: Any, path: str) -> Any:
    if (value := lookup(data, path)) is MISSING:
        raise SuiteError(f"the answer has no `{path}`")
    return value


def _compared(check: Equals | Number, context: Context) -> Adoption:
    field, expected = check.settings.field, context.case.expected
    if field:
        _present(context.data, field)
    if check.lacks(Case()) is None:  # it has a value of its own
        return Adoption(None, _like(check.settings.value, check, context))
    route: Route | None = ()
    is_list = False
    if field and isinstance(expected, dict) and choices_in(expected) is None:
        is_list = lookup(expected, field) is MISSING
        route = route_to(expected, field + ONE_OF * is_list)
    if route is None:
        raise SuiteError(f"`{field}` stands for several values")
    if choices_in(value_at(expected, route)) is not None:
        route, is_list = (*route, ANY_OF), True
    old = value_at(expected, route)
    is_text = not (field or isinstance(context.data, dict | list))
    if old and isinstance(old, list) and (is_list or is_text or isinstance(check, Number)):
        return Adoption(route, [*old, _like(old[0], check, context)])
    return Adoption(route, _like(old, check, context))


def _like(old: Any, check: Equals | Number, context: Context) -> Any:
    """The answer's value, in the form that the check compares with one like `old`."""
    field = check.settings.field
    if isinstance(check, Number):
        try:
            given = check.given(context)
        except Unanswerable:
            raise SuiteError("the answer has no single number") from None
        number = int(given) if given.denominator == 1 else float(given)
        return str(number) if isinstance(old, str) else number
    if check.settings.exact and isinstance(old, str):
        return exact_text(context.whole.field(field))
    if not field and isinstance(context.output, str) and (isinstance(old, str) or context.data is MISSING):
        return context.output.strip()
    return context.field(field) if field else context.data
