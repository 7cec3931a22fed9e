"""Reading a verdict. What isn't one clear verdict is a judge error, and is never guessed into a score."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec import to_builtins

from evalveto.checks.reading import type_in_words
from evalveto.core.values import leaves, parse_json
from evalveto.core.wording import quote
from evalveto.formats.judge import WINNERS

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_THOUGHT_END = re.compile(r"</think(?:ing)?>")  # some servers leave the opening tag out
_AFTERWORD = re.compile(r"[ \t\r`.]*(\n\D*)?")  # on a line of its own, and without a number
_STATED_SCORE = re.compile(r"(?i)score\W{1,6}?(-?\d+(?:\.\d+)?)")
_SCORE_KEY = re.compile(r"(?i)(?!max|min|confidence)(.*score|grade|rating)")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
_REASON_KEYS = ("reason", "reasoning", "explanation", "rationale", "justification")
_STATED_WINNER = re.compile(r"(?i)winner\W{1,6}?(first|second|tie)")
_MOST_OBJECTS = 50  # in the words before a verdict
FIRST, SECOND, TIE = range(len(WINNERS))
SWAPPED = (SECOND, FIRST, TIE)  # what each of those is in the other order


class NoVerdict(Exception):
    """Why the judge gave none. The text is not redacted yet."""


def verdict_schema(scores: range | None) -> dict[str, Any]:
    """Without scores, of a pair. The reason comes first, so that the rest follows from it. Anthropic needs an enum."""
    key, kind, values = ("score", "integer", scores) if scores else ("winner", "string", WINNERS)
    return {
        "type": "object",
        "properties": {"reason": {"type": "string"}, key: {"type": kind, "enum": list(values)}},
        "required": ["reason", key],
        "additionalProperties": False,
    }


def _verdict_with(key: str, reply: Any, material: Any) -> tuple[dict[str, Any], Any]:
    """And its value there."""
    value = _parsed(reply, key, material) if isinstance(reply, str) else reply
    if not isinstance(value, dict):
        raise NoVerdict(f"the judge's reply is {type_in_words(value)}, not an object with `{key}` and `reason`")
    fields = {name.lower(): item for name, item in value.items()}
    if key not in fields or fields.get("error"):
        raise NoVerdict(f"the judge's reply has {'an `error`' if key in fields else f'no `{key}`'}")
    return value, fields[key]


def read_winner(reply: Any, material: Any = None) -> tuple[int, str]:
    """Its position in `WINNERS`."""
    value, given = _verdict_with("winner", reply, material)
    if (winner := str(given).strip().lower()) not in WINNERS:
        raise NoVerdict(f"the judge's winner is {quote(given)}, not `first`, `second` or `tie`")
    if any(item != given for key, item in value.items() if key.lower() == "winner"):
        raise NoVerdict("the judge's reply has two different winners")
    if not (reason := _reason(value)):
        raise NoVerdict("the judge gave no reason for its choice")
    return WINNERS.index(winner), reason


def read_verdict(reply: Any, scores: range, material: Any = None) -> tuple[int, str]:
    """`material` is what the judge was shown."""
    value, given = _verdict_with("score", reply, material)
    score = _whole(given)
    if type(score) is not int or score not in scores:
        raise NoVerdict(f"the judge's score is {quote(score)}, not a whole number from {scores[0]} to {scores[-1]}")
    if any(other != score for other in _scores(value)):
        raise NoVerdict("the judge's reply has two different scores")
    if not (reason := _reason(value)):
        raise NoVerdict("the judge gave no reason for its score")
    return score, reason


def _whole(score: Any) -> Any:
    whole = type(score) in (str, float) and re.fullmatch(r"\s*(-?[0-9]{1,9})(\.0*)?\s*", str(score))
    return int(whole[1]) if whole else score


def _scores(value: Any) -> Iterator[Any]:
    """All that could be meant as the score, at any depth."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, dict | list):
            yield from _scores(item)
        elif item is not None and _SCORE_KEY.fullmatch(str(key)):
            yield _whole(item)


def _reason(verdict: dict[str, Any]) -> str:
    texts = {key.lower(): item.strip() for key, item in verdict.items() if isinstance(item, str)}
    return next(filter(None, map(texts.get, _REASON_KEYS)), "")


def _parsed(text: str, key: str, material: Any) -> Any:
    """Untouched first: a reason may itself speak of fences and think tags."""
    said = _THOUGHT_END.split(text, maxsplit=1)[-1].strip()
    for reading in (text.strip(), said):
        try:
            return parse_json(fenced[1] if (fenced := _FENCED.fullmatch(reading)) else reading)
        except ValueError:
            continue
    for reading in (text.strip(), said):
        if (verdict := _amid_prose(reading, key)) and not _may_be_quoted(verdict, material):
            return verdict
    raise NoVerdict(f"the judge's reply is not one JSON object: {quote(text)}")


def _escaped(string: re.Match[str]) -> str:
    return json.dumps(json.loads(string[0], strict=False))


def _first_with(key: str, text: str) -> tuple[str, dict[str, Any], str] | None:
    """The first outermost object with that key, and the text on each side. Its texts may hold raw line breaks."""
    for opening in islice(re.finditer(r'\{\s*"', text), _MOST_OBJECTS):
        before = text[: opening.start()]
        if before.count("{") > before.count("}"):
            continue
        try:
            end = json.JSONDecoder(strict=False).raw_decode(text, opening.start())[1]
            found = text[opening.start() : end]
            value = parse_json(_STRING.sub(_escaped, found))
        except (ValueError, RecursionError):
            continue
        if key in map(str.lower, value):
            return before, value, text[end:]
    return None


def _amid_prose(text: str, key: str) -> dict[str, Any] | None:
    """The only verdict, where nothing around it could be another or a second thought."""
    if not (found := _first_with(key, text)):
        return None
    before, verdict, after = found
    if (
        "<think" in before
        or not _AFTERWORD.fullmatch(after)
        or _THOUGHT_END.search(after)
        or f'"{key}"' in after.lower()
    ):
        return None
    if key == "winner":  # any word after it could be a second thought
        return None if _STATED_WINNER.search(before) or re.search(r"\w", after) else verdict
    return verdict if all(_whole(stated) in _scores(verdict) for stated in _STATED_SCORE.findall(before)) else None


def _may_be_quoted(verdict: dict[str, Any], material: Any) -> bool:
    """An answer may hold a verdict on itself, which a judge repeats in order to speak of it."""
    texts = [text for text in leaves(to_builtins(material)) if isinstance(text, str)]
    return any(
        (_STATED_SCORE.search(text) or _STATED_WINNER.search(text)) and _reason(verdict) in text for text in texts
    )
