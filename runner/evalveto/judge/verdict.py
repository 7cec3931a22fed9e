"""Reading a verdict. What isn't exactly one is a judge error, and is never repaired into a score."""

import re
from typing import Any

from evalveto.checks.reading import kind_of
from evalveto.core.values import parse_json
from evalveto.core.wording import quote

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_THOUGHT_END = re.compile(r"</think(?:ing)?>")  # some servers leave the opening tag out


class NoVerdict(Exception):
    """Why the judge gave none. The text is not redacted yet."""


def verdict_schema(scores: range) -> dict[str, Any]:
    """The reason comes first, so that the score follows from it. Anthropic takes an enum, and no minimum."""
    return {
        "type": "object",
        "properties": {"reason": {"type": "string"}, "score": {"type": "integer", "enum": list(scores)}},
        "required": ["reason", "score"],
        "additionalProperties": False,
    }


def read_verdict(reply: Any, scores: range) -> tuple[int, str]:
    value = _parsed(reply) if isinstance(reply, str) else reply
    if not isinstance(value, dict):
        raise NoVerdict(f"the judge's reply is {kind_of(value)}, not an object with `score` and `reason`")
    if value.keys() != {"score", "reason"}:
        raise NoVerdict(f"the judge's reply has the keys {quote(list(value))}, not exactly `score` and `reason`")
    score, reason = value["score"], value["reason"]
    if type(score) is not int or score not in scores:
        raise NoVerdict(f"the judge's score is {quote(score)}, not a whole number from {scores[0]} to {scores[-1]}")
    if not isinstance(reason, str) or not reason.strip():
        raise NoVerdict("the judge gave no reason for its score")
    return score, reason.strip()


def _parsed(text: str) -> Any:
    """Untouched first: a reason may itself speak of fences and think tags."""
    for reading in (text.strip(), _THOUGHT_END.split(text, maxsplit=1)[-1].strip()):
        try:
            return parse_json(fenced[1] if (fenced := _FENCED.fullmatch(reading)) else reading)
        except ValueError:
            continue
    raise NoVerdict(f"the judge's reply is not one JSON object: {quote(text)}")
