"""A list of messages and events as steps: each result finds its call, and no call may go unread."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from evalveto.core.values import leaves
from evalveto.core.wording import quote
from evalveto.formats.agent import APPROVAL, Step
from evalveto.traces.dialects import parts_of
from evalveto.traces.recording import (
    ApprovalRequest,
    Part,
    Recording,
    Said,
    ToolRequest,
    ToolResult,
    Unreadable,
    first_of,
    settle,
)

_ABOUT_A_CALL = re.compile(r"(?i)tool|function|(?<![a-z])action|call(?!back|er)|invocation|arguments")
_NAMES_A_TOOL = re.compile(r"(?i)(tool|function)_?name")
_ARGUMENTS = re.compile(r"(?i)(tool_?|action_?)?(arguments|args|kwargs|input|param(eter)?s)")
# How models write a call where no server parses it. A mark between backticks is being spoken of.
_MARK = r"(?:<\|?(?:tool_calls?|function_calls?|python_tag)\|?>|\[TOOL_CALLS\])\s*"
_NAME_IN_TEXT = re.compile(
    r"^Action: *([\w.-]+)\s*\nAction Input:"
    rf"|(?<!`){_MARK}([\w.-]+)(?:[({{]|\[(?:ARGS|CALL_ID)\]|\s*<arg_key>|\s*</tool_call>)"
    r'|(?<!`)(?:<function=|<invoke name="|\bto=functions\.|_begin\|>functions\.'
    r"|begin｜>(?:function<｜tool▁sep｜>)?)([\w.-]+)",
    re.MULTILINE,
)
_JSON_IN_TEXT = re.compile(rf"(?:(?<!`)({_MARK})|\A\s*(?:```\w*\s+)?)(?=[\[{{])")
# Each mark holds one of these, which are far quicker to look for.
_SIGNS_OF_A_MARK = ("<", "[TOOL_CALLS]", "Action:", "functions.", "begin｜>")
_FIRST_NAME = re.compile(r"""["']name["']: *["']([\w.-]+)""")
_BARE_CALLS = ({"name", "parameters"}, {"name", "arguments"})


def calls_named_in(value: Any, skipped: Collection[int] = (), about_calls: bool = False) -> Iterator[str]:
    """The tool's name in whatever looks like a call, in any dialect. `skipped`: the ids of values that are data."""
    if id(value) in skipped:
        return
    if isinstance(value, list):
        for item in value:
            yield from calls_named_in(item, skipped, about_calls)
    elif isinstance(value, dict):
        if name := _called(value, about_calls):
            yield name
        for key, item in value.items():
            if isinstance(item, dict | list) and not (name and _ARGUMENTS.fullmatch(key)):
                yield from calls_named_in(item, skipped, about_calls or bool(_ABOUT_A_CALL.search(key)))


def _called(fields: dict[str, Any], about_calls: bool) -> str | None:
    if name := next((fields[key] for key in fields if _NAMES_A_TOOL.fullmatch(key)), None):
        return name if isinstance(name, str) else None
    if not isinstance(name := first_of(fields, "tool", "name", "function"), str):
        return None
    if not any(map(_ARGUMENTS.fullmatch, fields)) or _declares_a_tool(fields):
        return None
    words = " ".join((*fields, str(first_of(fields, "type", "kind"))))
    return name if about_calls or _ABOUT_A_CALL.search(words) else None


def _declares_a_tool(fields: dict[str, Any]) -> bool:
    if not isinstance(schema := fields.get("parameters", 0), dict | None):
        return False
    if not schema:
        return "description" in fields or "strict" in fields
    return "properties" in schema or str(schema.get("type")).lower() == "object"


def signs_of_calls(item: Any, parts: list[Part]) -> Iterator[str]:
    """The tools that a read item seems to call, beside the data in its calls and results."""
    said = [part for part in parts if isinstance(part, Said) and part.role not in ("user", "system", "developer")]
    if said:
        data = [part.arguments for part in parts if isinstance(part, ToolRequest)]
        results = [part.result if isinstance(part, ToolRequest) else part for part in parts]
        data += [result.content for result in results if isinstance(result, ToolResult)]
        yield from calls_named_in(item, set(map(id, data)))
        for text in leaves([part.content for part in said]):
            yield from _calls_written_in(text) if isinstance(text, str) else ()


def _calls_written_in(text: str) -> Iterator[str]:
    """JSON with no mark before it is a call only where it opens the message and has a call's keys alone."""
    may_be_marked = any(sign in text for sign in _SIGNS_OF_A_MARK)
    yield from map("".join, _NAME_IN_TEXT.findall(text)) if may_be_marked else ()
    for start in _JSON_IN_TEXT.finditer(text) if may_be_marked else filter(None, [_JSON_IN_TEXT.match(text)]):
        try:
            value = json.JSONDecoder().raw_decode(text, start.end())[0]
        except (ValueError, RecursionError):
            value = None
        items = [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]
        calls = [item for item in items if start[1] or item.keys() - {"type", "id"} in _BARE_CALLS]
        yield from (names := list(calls_named_in(calls, about_calls=True)))
        if start[1] and not names:
            named = _FIRST_NAME.search(text, start.end())
            yield named[1] if named else "a tool"


def refuse_unread(names: Iterable[str], recording: Recording) -> None:
    if unread := set(names).difference(step.name for step in recording.steps):
        raise Unreadable(f"it seems to call {quote(min(unread))} in a form that is not known")


def read_messages(items: Iterable[Any], recording: Recording) -> None:
    pairing = Pairing(recording)
    signs: set[str] = set()
    for item in items:
        pairing.add(parts := parts_of(item))
        signs.update(signs_of_calls(item, parts))
    refuse_unread(signs, recording)


class Pairing:
    """Call ids repeat or are missing, so a result goes to the earliest waiting call of the latest batch."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.waiting: dict[str, deque[Step]] = {}
        self.batch: deque[Step] = deque()  # the calls that were made together
        self.call_ids: dict[int, Any] = {}  # by the step's identity, like `answered`
        self.answered: set[int] = set()
        self.batch_is_over = False
        self.implied: list[str] = []  # the tools whose calls only their results show
        self.held: dict[str, list[Step]] = defaultdict(list)  # by the id of the approval that they wait for

    def add(self, parts: list[Part]) -> None:
        for part in parts:
            match part:
                case Said(role, content):
                    self.batch_is_over |= any(isinstance(other, ToolRequest) for other in parts)
                    if content and role == "user":
                        self.recording.inputs.append(content)
                    elif content and role == "assistant":
                        self.recording.output = content
                case ToolRequest():
                    self._call(part)
                case ToolResult():
                    self._result(part)
                case ApprovalRequest(approval_id, call_id):
                    self.held[str(approval_id)] += self.waiting.get(f"id {call_id}", ())
                case Step():
                    self._event(part)

    def _event(self, event: Step) -> None:
        """A call that waited for its approval ran after it."""
        steps = self.recording.steps
        steps.append(event)
        if event.kind == APPROVAL and isinstance(event.result, dict):
            for call in self.held.pop(str(event.result.get("id")), ()):
                event.name = call.name
                steps[:] = [*(step for step in steps if step is not call), call]

    def _call(self, call: ToolRequest) -> None:
        if self.batch_is_over:
            self.batch, self.batch_is_over = deque(), False
        self.batch.append(step := self.recording.call(call.name, call.arguments))
        self.call_ids[id(step)] = call.id
        for label in (f"id {call.id}", f"name {step.name}"):
            if label not in self.waiting or len(self.batch) == 1:  # drops an earlier call that never got its result
                self.waiting[label] = deque()
            self.waiting[label].append(step)
        if call.result:
            self._settle(step, call.result)

    def _result(self, result: ToolResult) -> None:
        self.batch_is_over = True
        by_id = self.waiting.get(f"id {result.call_id}") if result.call_id else None
        by_name = self.waiting.get(f"name {result.name}")
        is_stranger = result.name and by_id is None and by_name is None
        for queue in (by_id, by_name, None if is_stranger else self.batch):
            while queue:
                if id(step := queue.popleft()) not in self.answered:
                    self._settle(step, result)
                    return
        if by_id is not None or (by_name is not None and not result.call_id and result.name not in self.implied):
            return  # it repeats a result
        if not result.name:
            raise Unreadable("it has a tool's result, but not the call")
        self.implied.append(result.name)
        self._call(ToolRequest(result.call_id, result.name, result.arguments, result))

    def _settle(self, step: Step, result: ToolResult) -> None:
        self.answered.add(id(step))
        settle(step, result.content, result.failed)
