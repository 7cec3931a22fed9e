"""What an app does alike each time that it gets an input, and a case may therefore expect. No free text is among it."""

import re
from collections.abc import Iterable
from datetime import date
from typing import Any

from evalveto.cli.init.app import Probed
from evalveto.core.values import as_text, parse_json, same
from evalveto.formats.agent import Step

_LABEL = re.compile(r"[a-z]+(?:[_-][a-z]+){0,3}|[A-Z]+(?:_[A-Z]+){0,3}|[A-Z][a-z]+")
_LABEL_FIELD = re.compile(
    r"(?:.*[_-]|(?-i:[a-z]+(?=[A-Z])))?(?:category|class|label|intent|topic|route|queue|type|kind|priority|urgency"
    r"|severity|sentiment|status|decision|verdict|action|language|department|team)",
    re.IGNORECASE,
)
_PROSE_FIELDS = ("answer", "reply", "response", "message", "text", "content", "output")
# An amount of up to three digits. It is no part of a code, a range, a date, a time or a citation.
_FIGURE = re.compile(r"(?<![\w\[#/:.,+-])\d{1,3}(?:\.\d\d?)?(?![\w\]/:]|[.,-]\d)")
_NO_AMOUNT = re.compile(r"(?m)^\W*\d+[.)]\s|\d+\)?(?: \d+)+")  # a list's numbering, or a number in groups
_TOOL_NAME = re.compile(r"[\w.-]{1,64}")


def as_data(answer: Any) -> Any:
    try:
        return parse_json(answer) if isinstance(answer, str) else answer
    except ValueError:
        return answer


def _is_part_of(value: Any, given: Any) -> bool:
    """Such a value was taken from the input, which the case holds anyway."""
    part, whole = as_text(value), as_text(given)
    is_short = type(value) in (str, int, float) and 0 < len(part) <= min(40, len(whole) // 2)
    return is_short and bool(re.search(rf"(?<!\w){re.escape(part)}(?!\w)", whole))


def steady_fields(answers: list[Any], fields: list[str], given: Any) -> dict[str, Any]:
    """Decisions, and what was extracted from the input."""
    found = {}
    for name in fields:
        value = answers[0].get(name)
        is_label = isinstance(value, str) and _LABEL_FIELD.fullmatch(name) and _LABEL.fullmatch(value)
        is_kept = is_label or isinstance(value, bool) or _is_part_of(value, given)
        if is_kept and all(same(other.get(name), value) for other in answers):
            found[name] = value
    return found


def is_a_classifier(seen: list[Probed]) -> bool:
    """All that it ever answers is a label, and not always the same one. A capital could begin a name."""
    answers = [answer for one in seen for answer in one.answers]
    are_labels = all(
        isinstance(answer, str) and _LABEL.fullmatch(answer) and not answer.istitle() for answer in answers
    )
    return are_labels and 1 < len(set(answers)) < sum(bool(one.answers) for one in seen)


def prose_field(answers: list[Any], fields: list[str]) -> str | None:
    named = (name for name in _PROSE_FIELDS if name in fields)
    return next((name for name in named if all(isinstance(answer[name], str) for answer in answers)), None)


def steady_figure(texts: list[Any], given: Any) -> str | None:
    """The number with which every answer leads, such as the 30 of `within 30 days`."""
    if not all(isinstance(text, str) for text in texts):
        return None
    passed_over = {*_FIGURE.findall(as_text(given)), "0", "1", str(date.today().day)}
    figures = (_FIGURE.findall(_NO_AMOUNT.sub("", text)) for text in texts)
    first = {next((figure for figure in found if figure not in passed_over), None) for found in figures}
    return first.pop() if len(first) == 1 else None


def steady_counts(attempts: list[list[Step]], tools: Iterable[str]) -> dict[str, int]:
    counts = {tool: {sum(step.name == tool for step in calls) for calls in attempts} for tool in tools}
    return {tool: seen.pop() for tool, seen in counts.items() if len(seen) == 1}


def steady_calls(attempts: list[list[Step]], given: Any) -> list[dict[str, Any]]:
    """The calls that every attempt made, with their arguments from the input."""
    names = [[step.name for step in calls] for calls in attempts]
    always = [name for name in dict.fromkeys(names[0]) if all(name in own for own in names)]
    expected: list[dict[str, Any]] = []
    for name in filter(_TOOL_NAME.fullmatch, always):
        made = [step.arguments for calls in attempts for step in calls if step.name == name]
        first = made[0] if all(isinstance(arguments, dict) for arguments in made) else {}
        # Words, such as those of a search, are the model's to choose.
        ids = {key: value for key, value in first.items() if _is_part_of(value, given) and re.search(r"\d", str(value))}
        ids = {key: value for key, value in ids.items() if all(same(other.get(key), value) for other in made)}
        expected.append({"name": name} | ({"arguments": ids} if ids else {}))
    return expected
