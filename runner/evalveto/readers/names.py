"""What the name of a column or key says about its content, in other tools' files and in people's own."""

import re
from collections.abc import Iterable

_REMARK = re.compile(
    r"(\w+_)?(remarks?|notes|comments?)(_\d+)?|description|owner|author|assignee|reviewer|tester"
    r"|(reviewer?|internal|my|qa)_note|(last_|date_)?(added|created|updated|modified|reviewed|edited)(_(at|on|by|date))?"
    r"|date|timestamp|source|link|version|name|title|#|n[or]\.?|row|index|unnamed:_\d+|\$schema|_\w+|x_\w+"
)
_ASSERTIONS = re.compile(r"assert(s|ions?)?(_?\d+)?|_expected\w*|default_?test")
_EXPECTATIONS = re.compile(r"evaluators|expected_\w+")
_NOUN = "(answer|output|label|response|reply|result|text|completion)s?"
_INPUT_WORD = "(text|question|prompt|query|message|ticket|utterance|body|input|request|instruction)s?"
# Of each list, an earlier pattern is surer than a later one.
_ANSWERS = (
    rf"(expected|correct|ideal|reference|gold(en)?|target|ground_truth)(_{_NOUN})?|reference_outputs?[_.].+",
    r"(answer|output|label|response|reply|completion)s?|outputs?[_.].+",
)
_INPUTS = (r"(inputs?|vars)[_.].+", _INPUT_WORD, rf"(\w+_)?{_INPUT_WORD}")
_NO_INPUT = re.compile(
    r"(.*[_.])?(answer|output|label|response|reply|result|completion|expected|correct|ideal|reference|target|truth"
    r"|actual|system|id)s?([_.].*)?"
)


def folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def is_remark(name: str) -> bool:
    """It is for people, and says nothing of how to run or grade a case."""
    return bool(_REMARK.fullmatch(folded(name))) and not holds_assertions(name) and not holds_expectations(name)


def holds_assertions(name: str) -> bool:
    """Another tool's checks, which the suite's own don't stand in for."""
    return bool(_ASSERTIONS.fullmatch(folded(name)))


def holds_expectations(name: str) -> bool:
    return bool(_EXPECTATIONS.fullmatch(folded(name)))


def may_be_input(name: str) -> bool:
    if _NO_INPUT.fullmatch(folded(name)) or holds_assertions(name):
        return False
    return not is_remark(name) or folded(name) in ("description", "comment", "title", "source")


def named_as_input(names: Iterable[str]) -> list[str]:
    """Those that are named most like an input."""
    return _surest([name for name in names if may_be_input(name)], _INPUTS)


def named_as_answer(names: Iterable[str]) -> list[str]:
    return _surest(list(names), _ANSWERS)


def _surest(names: list[str], patterns: tuple[str, ...]) -> list[str]:
    found = ([name for name in names if re.fullmatch(pattern, folded(name))] for pattern in patterns)
    return next(filter(None, found), [])
