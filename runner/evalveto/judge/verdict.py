"""Reading a verdict. What isn't one clear verdict is a judge error, and is never guessed into a score."""

import re
from typing import Any

from msgspec import to_builtins

from evalveto.checks.reading import type_in_words
from evalveto.core.values import leaves, parse_json
from evalveto.core.wording import quote

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_THOUGHT_END = re.compile(r"</think(?:ing)?>")  # some servers leave the opening tag out
_AFTERWORD = re.compile(r"[ \t\r`.]*(\n\D*)?")  # on a line of its own, and without a number
_SCORE_KEY = re.compile(r"\bscore\W{1,4}-?\d")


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


def read_verdict(reply: Any, scores: range, material: Any = None) -> tuple[int, str]:
    """`material` is what the judge was shown."""
    value = _parsed(reply, material) if isinstance(reply, str) else reply
    if not isinstance(value, dict):
        raise NoVerdict(f"the judge's reply is {type_in_words(value)}, not an object with `score` and `reason`")
    if value.keys() != {"score", "reason"}:
        raise NoVerdict(f"the judge's reply has the keys {quote(list(value))}, not exactly `score` and `reason`")
    score, reason = value["score"], value["reason"]
    if type(score) in (str, float) and (whole := re.fullmatch(r"\s*(-?[0-9]{1,9})(\.0*)?\s*", str(score))):
        score = int(whole[1])
    if type(score) is not int or score not in scores:
        raise NoVerdict(f"the judge's score is {quote(score)}, not a whole number from {scores[0]} to {scores[-1]}")
    if not isinstance(reason, str) or not reason.strip():
        raise NoVerdict("the judge gave no reason for its score")
    return score, reason.strip()


def _parsed(text: str, material: Any) -> Any:
    """Untouched first: a reason may itself speak of fences and think tags."""
    said = _THOUGHT_END.split(text, maxsplit=1)[-1].strip()
    for reading in (text.strip(), said):
        try:
            return parse_json(fenced[1] if (fenced := _FENCED.fullmatch(reading)) else reading)
        except ValueError:
            continue
    for reading in (text.strip(), said):
        if (verdict := _amid_prose(reading)) and not _may_be_quoted(verdict, material):
            return verdict
    raise NoVerdict(f"the judge's reply is not one JSON object: {quote(text)}")


def _amid_prose(text: str) -> dict[str, Any] | None:
    """The only object, where nothing around it could be another verdict or a second thought."""
    start, end = text.find("{"), text.rfind("}") + 1
    before, after = text[:start], text[end:]
    if start < 0 or "<think" in before or not _AFTERWORD.fullmatch(after) or _THOUGHT_END.search(after):
        return None
    try:
        return dict(parse_json(text[start:end]))
    except ValueError:
        return None


def _may_be_quoted(verdict: dict[str, Any], material: Any) -> bool:
    """An answer may hold a verdict on itself, which a judge repeats in order to speak of it."""
    texts = [text for text in leaves(to_builtins(material)) if isinstance(text, str)]
    return any(_SCORE_KEY.search(text) and str(verdict.get("reason")) in text for text in texts)
