"""Lists of OpenAI chat messages, Responses items, Anthropic messages and plain events. They may be mixed."""

import re
from collections import defaultdict, deque
from typing import Any

from evalveto.core.values import as_text
from evalveto.formats.agent import APPROVAL, EVENT_KINDS, TOOL_CALL, Step
from evalveto.traces.recording import Recording, Unreadable, settle, text_of

_NO_STEP = {"reasoning", "item_reference", "mcp_list_tools", "mcp_approval_request", "compaction"}
_ABOUT_A_TOOL = re.compile(r"(?i)tool|function")
_CALL_KEYS = ("tool_calls", "function_call", "tool_call_id")
_STEP_KEYS = {"kind", "type", "name", "tool", "arguments", "error"}


def event(kind: str, fields: dict[str, Any]) -> Step:
    """Without a `result`, an event's further keys are its result."""
    result = fields.get("result", {key: value for key, value in fields.items() if key not in _STEP_KEYS} or None)
    return Step(
        kind=kind,
        name=as_text(fields.get("tool") or fields.get("name") or ""),
        arguments=fields.get("arguments"),
        result=result,
        error=as_text(fields["error"]) if fields.get("error") else None,
    )


class MessageReader:
    """Call ids repeat or are missing, so a result goes to the earliest waiting call of the latest batch."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.waiting: dict[str, deque[Step]] = defaultdict(deque)
        self.batch: deque[Step] = deque()  # the calls that were made together
        self.answered: set[int] = set()
        self.batch_is_over = False

    def read(self, item: Any) -> None:
        match item:
            case {"choices": [{"message": dict(message)}, *_]}:
                self.read(message)
            case {"object": "response", "output": list(items)}:
                for inner in items:
                    self.read(inner)
            case {"role": str(role)}:
                self._message(role, item)
            case {"kind": str(kind)} | {"type": str(kind)}:
                if not self._block(kind, item):
                    known = ", ".join((TOOL_CALL, *EVENT_KINDS))
                    raise Unreadable(f"an item has the unknown kind `{kind}`; an event list has {known}")
            case {"name": str(), "arguments": _}:
                self._block(TOOL_CALL, item)
            case _:
                raise Unreadable("an item is neither a message with a `role` nor an event with a `kind`")

    def _message(self, role: str, message: dict[str, Any]) -> None:
        content = message.get("content", message.get("parts"))
        if role in ("tool", "function") and "parts" not in message:
            self._result(message.get("tool_call_id"), content, message.get("is_error"), message.get("name"))
            return
        if odd := [key for key in message if message[key] and key not in _CALL_KEYS and _ABOUT_A_TOOL.search(key)]:
            raise Unreadable(f"a message has the unknown key `{odd[0]}`")
        calls = message.get("tool_calls") or ([message["function_call"]] if message.get("function_call") else [])
        if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
            raise Unreadable("a message's `tool_calls` is not a list of calls")
        self.batch_is_over = self.batch_is_over or bool(calls)
        if isinstance(content, list):
            content = [block for block in content if not self._takes(block)]
        for call in calls:
            inner = next((call[key] for key in ("function", "custom") if isinstance(call.get(key), dict)), call)
            self._call(call.get("id"), inner)
        if content and role == "user":
            self.recording.inputs.append(text_of(content))
        elif content and role == "assistant":
            self.recording.output = text_of(content)

    def _takes(self, block: Any) -> bool:
        if not isinstance(block, dict):
            return False
        kind = str(block.get("type") or " ".join(block))
        if self._block(kind, block):
            return True
        if _ABOUT_A_TOOL.search(kind):
            raise Unreadable(f"a message has a block of the unknown type `{kind}`")
        return kind.endswith("thinking")

    def _block(self, kind: str, item: dict[str, Any]) -> bool:
        """Whether it is of a known kind."""
        if kind in EVENT_KINDS:
            self.recording.steps.append(event(kind, item))
        elif kind == "mcp_approval_response":
            result = {"approved": item.get("approve"), "id": item.get("approval_request_id")}
            self.recording.steps.append(Step(kind=APPROVAL, result=result))
        elif kind.endswith(("tool_result", "_call_output", "tool_call_response")):
            call_id = item.get("tool_use_id") or item.get("call_id") or item.get("id")
            content = next((item[key] for key in ("content", "output", "response", "result") if key in item), None)
            self._result(call_id, content, item.get("is_error"), item.get("name"))
        elif kind.endswith(("tool_use", "_call")):
            # A hosted tool, such as web_search_call, has no name of its own.
            named = {"name": item.get("tool") if kind in (TOOL_CALL, "function_call") else kind.removesuffix("_call")}
            step = self._call(item.get("call_id") or item.get("id"), named | item)
            if item.get("error"):
                step.error = as_text(item["error"])
            elif "result" in item or "output" in item:
                settle(step, item.get("result", item.get("output")), False if kind == TOOL_CALL else None)
            else:
                return True
            self.answered.add(id(step))
        else:
            return kind in _NO_STEP
        return True

    def _call(self, call_id: Any, call: dict[str, Any]) -> Step:
        if self.batch_is_over:
            self.batch, self.batch_is_over = deque(), False
        arguments = next((call[key] for key in ("arguments", "input", "args", "action") if key in call), None)
        step = self.recording.call(call.get("name"), {} if arguments == "" else arguments)
        self.batch.append(step)
        for label in (f"id {call_id}", f"name {step.name}"):
            if self.waiting[label] and len(self.batch) == 1:
                self.waiting[label].clear()  # an earlier call that never got its result
            self.waiting[label].append(step)
        return step

    def _result(self, call_id: Any, content: Any, failed: Any, name: Any) -> None:
        self.batch_is_over = True
        for queue in (self.waiting[f"id {call_id}"] if call_id else None, self.waiting[f"name {name}"], self.batch):
            while queue:
                if id(step := queue.popleft()) not in self.answered:
                    self.answered.add(id(step))
                    settle(step, content, failed)
                    return
