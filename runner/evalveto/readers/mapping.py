"""Which field of a case each column or key fills: by its own name, or through `fields`."""

import re
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from msgspec import inspect as types

from evalveto.core.errors import nearest
from evalveto.core.patterns import compiled
from evalveto.formats.case import Case
from evalveto.formats.declare import Affects, effects
from evalveto.readers.convert import alternatives, misspelt, type_of

CASE_KEYS = Case.__struct_encode_fields__
_FORCED_TYPES = ("text", "json")
_GRADED_BY = ("expected", "expected_tool_calls", "checks", "relevant", "retrieval")
_REMARK = (
    r"(\w+_)?(remarks?|notes|comments?)(_\d+)?|description|owner|author|assignee|reviewer|tester"
    r"|(reviewer?|internal|my|qa)_note|(last_|date_)?(added|created|updated|modified|reviewed|edited)(_(at|on|by|date))?"
    r"|status|date|timestamp|source|link|version|name|title|#|n[or]\.?|row|index|unnamed:_\d+|\$schema|_\w+|x_\w+"
)
_ASSERTIONS = r"assert(s|ions?)?(_?\d+)?|_expected\w*|default_?test"
_EXPECTATIONS = r"evaluators|expected_\w+"
_NOUN = "(answer|output|label|response|reply|result|text|completion)s?"
_INPUT_WORD = "(text|question|prompt|query|message|ticket|utterance|body|input|request|instruction)s?"
# Of each list, an earlier pattern is surer than a later one.
_ANSWERS = (
    rf"(expected|correct|ideal|reference|gold(en)?|target|ground_truth)(_{_NOUN})?|reference_outputs?[_.].+",
    r"(answer|output|label|response|reply|completion)s?|outputs?[_.].+",
)
_INPUTS = (r"(inputs?|vars)[_.].+", _INPUT_WORD, rf"(\w+_)?{_INPUT_WORD}")
_NO_INPUT = (
    r"(.*[_.])?(answer|output|label|response|reply|result|completion|expected|correct|ideal|reference|target|truth"
    r"|actual|system|id)s?([_.].*)?"
)


class Slot(NamedTuple):
    """A place in a case, such as `expected.category`."""

    route: tuple[str, ...]
    kinds: list[types.Type]
    forced: str = ""  # one of _FORCED_TYPES

    @property
    def name(self) -> str:
        return ".".join(self.route)

    @property
    def lists_references(self) -> bool:
        return self.route == ("expected", "any_of")

    @property
    def takes_list_of_text(self) -> bool:
        items = [kind.item_type for kind in self.kinds if isinstance(kind, types.CollectionType)]
        return any(isinstance(kind, types.StrType) for item in items for kind in alternatives(item))

    def fill(self, case: dict[str, Any], value: Any) -> None:
        """Raises ValueError if the place is taken."""
        for step in self.route[:-1]:
            inner = case.get(step)
            if not isinstance(inner, dict | None):
                raise ValueError(f"`{step}` is not a mapping, so `{self.name}` can't be put in it; keep one of them")
            case[step] = dict(inner or {})  # a copy, since YAML aliases share their values
            case = case[step]
        if self.route[-1] in case:
            raise ValueError(f"`{self.name}` is given twice; keep one")
        case[self.route[-1]] = value


def slot_named(name: str) -> Slot:
    """Raises ValueError. The case's own keys may be in any letter case; the user's are taken as written."""
    path, colon, forced = name.rpartition(":")
    if not colon:
        path = name
    elif name_key(forced) not in _FORCED_TYPES:
        raise ValueError(f"`{name}` has an unknown type after the colon; write `{path}:text` or `{path}:json`")
    rest = [step.strip() for step in path.split(".")]
    if not all(rest):
        raise ValueError(f"`{name}` has an empty part; write it like `expected.category`")
    route: list[str] = []
    kinds = [type_of(Case)]
    while rest:
        inner = next((k for k in kinds if isinstance(k, types.StructType | types.DictType | types.AnyType)), None)
        if isinstance(inner, types.StructType):
            fields = {field.encode_name: field.type for field in inner.fields}
            if (step := name_key(rest.pop(0))) not in fields:
                raise ValueError(f"unknown key `{name}`{nearest(step, fields)}")
            kinds = alternatives(fields[step])
        elif isinstance(inner, types.DictType):
            step, rest, kinds = ".".join(rest), [], alternatives(inner.value_type)
        elif inner is None:
            raise ValueError(f"`{name}` can't be filled: `{'.'.join(route)}` has no named parts")
        elif route == ["expected"]:  # its keys are themselves paths into the answer
            step, rest = ".".join(rest), []
        else:
            step = rest.pop(0)
        route.append(step)
    return Slot(tuple(route), kinds, name_key(forced) if colon else "")


def head_of(name: str) -> str:
    """The case's field that a column would fill."""
    return name_key(re.split("[.:]", name)[0])


def _unstyled(column: str) -> str:
    """`EXPECTED.NEEDS HUMAN` and `Expected.Category` were restyled as a whole, field and all."""
    head = column.partition(".")[0]
    restyled = column.isupper() or (head.istitle() and column.istitle())
    if restyled and head_of(column) in ("expected", "input", "injected"):
        return ".".join(map(name_key, column.split(".")))
    return column


def _proposal(names: Collection[str]) -> str:
    own = set(map(head_of, names))
    found = {"input": named_as_input(names), "expected": named_as_answer(names)}
    pairs = [f"{field}: {found[field][0]}" for field in found if field not in own and len(found[field]) == 1]
    return f", such as `fields: {{{', '.join(pairs)}}}`" if pairs else ""


class FieldMapping:
    def __init__(self, fields: dict[str, str]) -> None:
        self.sources: list[tuple[str, Slot]] = []
        self.faults: list[str] = []
        self.given = bool(fields)
        for name, source in fields.items():
            try:
                self.sources.append((source, slot_named(name)))
            except ValueError as error:
                self.faults.append(f"in this file's `fields` (a case's field on the left, its source right): {error}")
        self.filled = {slot.name for _, slot in self.sources}
        self.expects = any(slot.route[0] in _GRADED_BY for _, slot in self.sources)

    def is_header(self, names: list[str]) -> bool:
        """Whether these columns give a case its input."""
        mapped = {name_key(source) for source, slot in self.sources if slot.route[0] in ("input", "turns")}
        return any(name_key(name) in mapped if mapped else head_of(name) in ("input", "turns") for name in names)

    def is_spare(self, key: str) -> bool:
        """Whether what stands under this key, beside the rows, can be left unread."""
        return is_remark(key) or (self.expects and holds_expectations(key))

    def unmapped(self, names: Collection[str], in_header: bool) -> tuple[list[tuple[str, Slot]], dict[str, str]]:
        """The slots of the names that `fields` doesn't use, and a message for each faulty name."""
        slots, faults = [], {}
        for name in names:
            head = re.split("[.:]", name)[0]
            if (name_key(head) if in_header else head) not in CASE_KEYS:
                if is_remark(name):
                    continue
                meant = misspelt(head, CASE_KEYS)
                if message := self._unknown(name, head, meant, "column" if in_header else "key", names):
                    faults[name] = message
                if not message or not meant or meant in names:
                    continue
                spelling = meant + name.removeprefix(head)  # so that one slip doesn't cause further complaints
            else:
                spelling = _unstyled(name) if in_header else name
            try:
                slot = slot_named(spelling)
            except ValueError as error:
                faults.setdefault(name, str(error))
                continue
            if slot.name not in self.filled:
                slots.append((name, slot))
        return slots, faults

    def _unknown(self, name: str, head: str, meant: str | None, noun: str, names: Collection[str]) -> str | None:
        to_ignore = f"add `metadata.{name_key(name).strip('_')}: {name}` to the file's `fields`"
        if holds_assertions(name):
            remedy = f"write them as the case's `expected` and `checks`. To leave them out, {to_ignore}"
            return f"the {noun} `{name}` holds another tool's checks, which would not be run; {remedy}"
        if not self.given:
            hint = f"did you mean `{meant}`?" if meant else f"choose from {', '.join(sorted(CASE_KEYS))}."
            remedy = f"To read a file with its own names, give it a `fields` mapping in `case_files`{_proposal(names)}"
            return f"unknown {noun} `{name}`; {hint} {remedy}"
        if holds_expectations(name) and not self.expects and not any(head_of(other) in _GRADED_BY for other in names):
            remedy = f"map it, as in `expected: {name}`. To leave it out, {to_ignore}"
            return f"the {noun} `{name}` says what is expected, and `fields` takes no expectation; {remedy}"
        if meant and meant not in self.filled and effects(Case)[meant].affects > Affects.NOTHING:
            remedy = f"If not, {to_ignore}"
            return f"unknown {noun} `{name}`; did you mean `{meant}`? {remedy}"
        return None


def name_key(name: str) -> str:
    """The same for names that differ only in letter case and in what parts their words."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def is_remark(name: str) -> bool:
    """It is for people, and says nothing of how to run or grade a case."""
    return (
        bool(compiled(_REMARK).fullmatch(name_key(name)))
        and not holds_assertions(name)
        and not holds_expectations(name)
    )


def holds_assertions(name: str) -> bool:
    """Another tool's checks, which the suite's own don't stand in for."""
    return bool(compiled(_ASSERTIONS).fullmatch(name_key(name)))


def holds_expectations(name: str) -> bool:
    return bool(compiled(_EXPECTATIONS).fullmatch(name_key(name)))


def may_be_input(name: str) -> bool:
    if compiled(_NO_INPUT).fullmatch(name_key(name)) or holds_assertions(name):
        return False
    return not is_remark(name) or name_key(name) in ("description", "comment", "title", "source")


def named_as_input(names: Iterable[str]) -> list[str]:
    """Those that are named most like an input."""
    return _surest([name for name in names if may_be_input(name)], _INPUTS)


def named_as_answer(names: Iterable[str]) -> list[str]:
    return _surest(list(names), _ANSWERS)


def _surest(names: list[str], patterns: tuple[str, ...]) -> list[str]:
    found = ([name for name in names if re.fullmatch(pattern, name_key(name))] for pattern in patterns)
    return next(filter(None, found), [])
