"""One reader for each dialect of messages. It gives an item's parts, or None if the item is not its own.

Frameworks carry the providers' blocks inside their own messages, so every reader sees items and blocks alike.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from evalveto.core.values import as_text
from evalveto.core.wording import quote
from evalveto.formats.agent import APPROVAL, EVENT_KINDS, TOOL_CALL, Step
from evalveto.traces.recording import (
    ApprovalRequest,
    Part,
    Said,
    ToolRequest,
    ToolResult,
    Unreadable,
    first_of,
    text_of,
)

Item = dict[str, Any]
Parts = list[Part] | None

_ABOUT_A_TOOL = re.compile(r"(?i)tool|function")
_CALL_KEYS = ("tool_calls", "function_call", "tool_call_id")
_STEP_KEYS = {"kind", "type", "name", "tool", "arguments", "error"}
_NO_STEP = {
    *("reasoning", "thinking", "redacted_thinking", "compaction"),
    *("item_reference", "mcp_list_tools", "mcp_approval_request", "step-start"),
    *("mcp_tool_listing", "additional_tools", "reasoning_deadline", "current_time_reminder", "configuration_update"),
    *("program", "program_output"),  # the calls that a program makes are items of their own
}
_HOSTED_ARGUMENTS = ("queries", "code", "operation", "actions")  # of the tools whose calls have no `action`
_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "chatbot": "assistant"}
_LANGCHAIN_TYPE = re.compile(r"(?i)(human|ai|system|tool|function|chat|remove)(message(chunk)?)?")


def parts_of(item: Any) -> list[Part]:
    """Raises Unreadable."""
    if (parts := _known(item)) is not None:
        return parts
    if isinstance(item, dict) and isinstance(kind := item.get("kind", item.get("type")), str):
        known = ", ".join((TOOL_CALL, *EVENT_KINDS))
        raise Unreadable(f"an item has the unknown kind {quote(kind)}; an event list has {known}")
    raise Unreadable("an item is neither a message with a `role` nor an event with a `kind`")


def event(kind: str, fields: Item) -> Step:
    """Without a `result`, an event's further keys are its result."""
    result = fields.get("result", {key: value for key, value in fields.items() if key not in _STEP_KEYS} or None)
    return Step(
        kind=kind,
        name=as_text(fields.get("tool") or fields.get("name") or ""),
        arguments=fields.get("arguments"),
        result=result,
        error=as_text(fields["error"]) if fields.get("error") else None,
    )


def _known(item: Any) -> Parts:
    if isinstance(item, dict):
        for reader in _readers_for(tuple(item)):
            if (parts := reader(item)) is not None:
                return parts
    match item:
        case [{"tool": str(name), "tool_input": arguments} as action, result]:  # LangChain's intermediate_steps
            return [ToolRequest(action.get("tool_call_id"), name, arguments, ToolResult(None, result))]
    return None


def _all(items: Iterable[Any]) -> list[Part]:
    return [part for item in items for part in parts_of(item)]


def _message(role: str, message: Item, content: Any, *copies: Any) -> list[Part]:
    """`copies`: further lists of its calls. Frameworks keep the provider's own beside theirs."""
    role = _ROLES.get(role.lower(), role.lower())
    is_result = role in ("tool", "function")
    if is_result and not (isinstance(content, list) and any(map(_is_result_block, content))):
        failed = message.get("is_error") or message.get("status") == "error" or None
        return [ToolResult(message.get("tool_call_id"), content, failed, first_of(message, "name", "tool_name"))]
    if not is_result and _ABOUT_A_TOOL.search(role):
        raise Unreadable(f"a message has the unknown role {quote(role)}")
    if odd := [key for key in message if message[key] and key not in _CALL_KEYS and _ABOUT_A_TOOL.search(key)]:
        raise Unreadable(f"a message has the unknown key {quote(odd[0])}")
    inner: list[Part] = []
    if isinstance(content, list):
        content, inner = _blocks(content)
    listed: list[Part] = []
    for calls in (_listed(message), *map(_listed, copies)):
        listed += _beyond(listed, calls)
    return [Said(role, text_of(content)), *_beyond(listed, inner), *listed]


def _is_result_block(block: Any) -> bool:
    kind = str(block.get("type")) if isinstance(block, dict) else ""
    return kind.startswith(("tool-", "tool_call_response", "tool_result")) or bool(_gemini_result(block))


def _blocks(content: list[Any]) -> tuple[list[Any], list[Part]]:
    """What was said, and the other parts."""
    said, parts = [], []
    for block in content:
        if (known := _known(block)) is not None:
            parts += known
        elif isinstance(block, dict):
            keys = " ".join(key for key in block if block[key])
            kind = str(first_of(block, "type", "block_type") or keys)
            if _ABOUT_A_TOOL.search(kind):
                raise Unreadable(f"a message has a block of the unknown type {quote(kind)}")
            is_text = kind.split()[:1] == ["text"] and isinstance(block.get("text"), str)
            said.append({"type": "text", "text": block["text"]} if is_text else block)
        else:
            said.append(block)
    return said, parts


def _listed(message: Any) -> list[Part]:
    if not isinstance(message, dict):
        return []
    calls = message.get("tool_calls") or (message.get("function_call") and [message["function_call"]])
    return [_call(call) for call in _call_list(calls)]


def _call_list(calls: Any) -> list[Item]:
    if calls and not (isinstance(calls, list) and all(isinstance(call, dict) for call in calls)):
        raise Unreadable("a message's `tool_calls` is not a list of calls")
    return calls or []


def _call(call: Item) -> ToolRequest:
    inner = next((call[key] for key in ("function", "custom") if isinstance(call.get(key), dict)), call)
    return ToolRequest(
        first_of(call, "call_id", "toolCallId", "toolUseId", "tool_id", "tool_call_id", "id"),
        first_of(inner, "name", "toolName", "tool_name"),
        first_of(inner, "arguments", "input", "args", "tool_kwargs", "action"),
    )


def _beyond(known: list[Part], copy: list[Part]) -> list[Part]:
    """The parts of `copy` that don't repeat a known call."""
    left = Counter(str(part.name) for part in known if isinstance(part, ToolRequest))
    parts = []
    for part in copy:
        if isinstance(part, ToolRequest) and left[str(part.name)]:
            left[str(part.name)] -= 1
        else:
            parts.append(part)
    return parts


def _openai(item: Item) -> Parts:
    """Chat messages and whole responses. Anthropic's, Bedrock's and Gemini's messages have this frame too."""
    match item:
        case {"choices": [{"message": dict(message)}, *_]}:
            return parts_of(message)
        case {"object": "response", "output": list(items)}:
            return _all(items)
        case {"role": str(role)} if item.get("type") != "additional_tools":
            content = item["parts"] if item.get("parts") else item.get("content")
            return _message(role, item, content, item.get("additional_kwargs"))
        case {"type": "function" | "custom"} if first_of(item, "function", "custom"):
            return [_call(item)]
    return None


def _typed(item: Item) -> Parts:
    """Our own events, OpenAI's Responses items, Anthropic's blocks and OpenTelemetry's message parts."""
    kind = item.get("kind", item.get("type"))
    if not isinstance(kind, str):
        return [_call(item)] if isinstance(item.get("name"), str) and "arguments" in item else None
    if kind in EVENT_KINDS:
        return [event(kind, item)]
    if kind == "mcp_approval_response":
        return [Step(kind=APPROVAL, result={"approved": item.get("approve"), "id": item.get("approval_request_id")})]
    if kind.endswith(("tool_result", "_call_output", "tool_call_response", "tool_search_output")):
        call_id = first_of(item, "tool_use_id", "call_id", "tool_call_id", "id")
        content = first_of(item, "content", "output", "response", "result")
        return [ToolResult(call_id, content, item.get("is_error"), item.get("name"))]
    if kind.endswith(("tool_use", "_call")):
        # A hosted tool, such as web_search_call, has no name of its own.
        hosted = not kind.endswith((TOOL_CALL, "function_call", "tool_use"))
        call = _call({"name": kind.removesuffix("_call") if hosted else item.get("tool")} | item)
        if hosted and call.arguments is None:
            call = call._replace(arguments={key: item[key] for key in _HOSTED_ARGUMENTS if item.get(key)} or None)
        if item.get("error"):
            return [call._replace(result=ToolResult(None, item["error"], True))]
        if "result" in item or "output" in item:
            result = ToolResult(None, first_of(item, "result", "output"), False if kind == TOOL_CALL else None)
            return [call._replace(result=result)]
        return [call]
    return [] if kind in _NO_STEP else None


def _langchain(item: Item) -> Parts:
    """As `model_dump`, `messages_to_dict`, `dumpd` and LangChain.js's JSON write them."""
    match item:
        case {"lc": _, "id": [*_, str(kind)], "kwargs": dict(fields)} | {"type": str(kind), "data": dict(fields)}:
            pass
        case {"type": "non_standard"}:  # the provider's copy of a block
            return []
        case {"type": str(kind), "content": _} if kind == "chat" or "role" not in item:
            fields = item
        case _:
            return None
    if not (named := _LANGCHAIN_TYPE.fullmatch(kind)) or "content" not in fields:
        return None
    # A call whose arguments weren't JSON was still attempted. Chunks repeat `tool_calls`.
    calls = [call for key in ("tool_calls", "invalid_tool_calls") for call in _call_list(fields.get(key))]
    message = fields | {"tool_calls": calls, "invalid_tool_calls": None, "tool_call_chunks": None}
    copies = fields.get("additional_kwargs"), {"tool_calls": fields.get("tool_call_chunks")}
    return _message(str(fields.get("role") or named[1]), message, fields["content"], *copies)


def _llama_index(item: Item) -> Parts:
    match item:
        case {"role": str(role), "blocks": list(blocks)}:
            extra = item.get("additional_kwargs")
            message = (extra if isinstance(extra, dict) and role in ("tool", "function") else {}) | item
            return _message(role, message, blocks or item.get("content"), extra)
        case {"tool_name": _, "tool_kwargs": _, "tool_output": dict(output)}:
            result = ToolResult(None, first_of(output, "blocks", "content"), output.get("is_error") or None)
            return [_call(item)._replace(result=result)]
        case {"tool_name": _, "tool_kwargs": _}:
            return [_call(item)]
        case {"block_type": "thinking" | "cache"}:
            return []
    return None


def _pydantic_ai(item: Item) -> Parts:
    match item:
        case {"kind": "request" | "response" as kind, "parts": list(parts)}:
            texts = [
                part.get("content") for part in parts if isinstance(part, dict) and part.get("part_kind") == "text"
            ]
            said = Said("assistant", "\n".join(map(as_text, texts))) if kind == "response" else Said("user")
            return [said, *_all(parts)]
        case {"part_kind": "user-prompt"}:
            return [Said("user", item.get("content"))]
        case {"part_kind": str(kind), "tool_name": str(name)}:
            if kind.endswith("tool-call"):
                return [_call(item | {"args": item.get("args") or {}})]
            if not kind.endswith("tool-return") and not kind.startswith("retry"):
                raise Unreadable(f"a message has a part of the unknown kind {quote(kind)}")
            failed = kind.startswith("retry") or item.get("outcome", "success") != "success" or None
            return [ToolResult(item.get("tool_call_id"), item.get("content"), failed, name)]
        case {"part_kind": str()}:
            return []
    return None


def _ai_sdk(item: Item) -> Parts:
    """Model messages, UI messages and steps, of versions 4 to 6."""
    call_id = item.get("toolCallId")
    match item:
        case {"type": "tool-approval-request"}:
            return [ApprovalRequest(item.get("approvalId"), call_id)]
        case {"type": "tool-approval-response"}:
            return [Step(kind=APPROVAL, result={"approved": item.get("approved"), "id": item.get("approvalId")})]
        case {"type": "tool-invocation", "toolInvocation": dict(invocation)}:
            return _ai_sdk(invocation)
        case {"toolCallId": _, "state": str(state)}:
            call = _call({"toolName": str(item.get("type", "")).removeprefix("tool-")} | item)
            if state in ("output-error", "output-denied"):
                call = call._replace(result=ToolResult(None, item.get("errorText", "denied"), True))
            elif state in ("result", "output-available"):
                call = call._replace(result=ToolResult(None, first_of(item, "output", "result")))
            match item.get("approval"):
                case {"approved": approved, "id": approval_id}:
                    result = {"approved": approved, "id": approval_id}
                    return [Step(kind=APPROVAL, name=as_text(call.name), result=result), call]
            return [call]
        case {"type": "tool-call"}:
            return [_call(item)]
        case {"type": "tool-result" | "tool-error" as kind}:
            content, failed = first_of(item, "output", "result", "error"), kind == "tool-error" or item.get("isError")
            match content:
                case {"type": "text" | "json" | "content" | "error-text" | "error-json" as form, "value": value}:
                    content, failed = value, failed or form.startswith("error")
                case {"type": "execution-denied"}:
                    content, failed = content.get("reason") or "denied", True
            return [ToolResult(call_id, content, failed or None, item.get("toolName"), first_of(item, "input", "args"))]
        case {"role": str(role), "toolInvocations": list(invocations)}:
            content = item.get("parts") or [{"type": "text", "text": item.get("content") or ""}, *invocations]
            return _message(role, item | {"toolInvocations": None}, content)
        case {"finishReason": _, "content": list(content)} if "role" not in item:
            return _message("assistant", {}, content)
        case {"finishReason": _, "toolCalls": list(calls), "toolResults": list(results)}:
            return [Said("assistant", item.get("text")), *_all(calls), *_all(results)]
    return None


def _bedrock(item: Item) -> Parts:
    """The Converse API, which Strands' agents keep their messages in."""
    match item:
        case {"output": {"message": dict(message)}}:
            return parts_of(message)
        case {"toolUse": dict(call)}:
            return [_call(call)]
        case {"toolResult": dict(result)}:
            match content := result.get("content"):
                case [{"json": value}]:
                    content = value
                case [{"text": str()}, *_]:
                    content = _blocks(content)[0]
            return [ToolResult(result.get("toolUseId"), content, result.get("status") == "error" or None)]
        case {"reasoningContent": _} | {"cachePoint": _}:
            return []
    return None


def _gemini_result(block: Any) -> Any:
    return first_of(block, "functionResponse", "function_response") if isinstance(block, dict) else None


def _gemini(item: Item) -> Parts:
    """As the REST API and the Python SDK spell them, and inside ADK's events."""
    if isinstance(call := first_of(item, "functionCall", "function_call"), dict):
        return [_call(call | {"args": call.get("args") or {}})]
    if isinstance(result := _gemini_result(item), dict):
        return [ToolResult(result.get("id"), result.get("response"), None, result.get("name"))]
    if code := first_of(item, "executableCode", "executable_code"):
        return [ToolRequest(None, "code_execution", code)]
    if outcome := first_of(item, "codeExecutionResult", "code_execution_result"):
        return [ToolResult(None, outcome, None, "code_execution")]
    match item:
        case {"candidates": [{"content": dict(content)}, *_]} | {"content": {"parts": list()} as content}:
            return parts_of(content | {"role": content.get("role") or "model"})
        case {"toolCall": {"toolType": str(kind)} as call}:  # a hosted tool
            return [ToolRequest(call.get("id"), call.get("toolName") or kind.lower(), call.get("args") or {})]
        case {"toolResponse": dict(result)}:
            return [ToolResult(result.get("id"), result.get("response"))]
        case {"thought": True}:
            return []
    return None


# In the order in which they are tried, each with the keys of which its items have one.
_READERS: dict[Callable[[Item], Parts], str] = {
    _pydantic_ai: "parts part_kind",
    _langchain: "lc type",
    _llama_index: "blocks block_type tool_kwargs",
    _ai_sdk: "toolCallId toolName toolInvocation toolInvocations approvalId finishReason",
    _bedrock: "output toolUse toolResult reasoningContent cachePoint",
    _openai: "role choices object function custom",
    _typed: "kind type arguments",
    _gemini: "content candidates thought functionCall function_call functionResponse function_response "
    "executableCode executable_code codeExecutionResult code_execution_result toolCall toolResponse",
}


@lru_cache(maxsize=256)
def _readers_for(keys: tuple[str, ...]) -> list[Callable[[Item], Parts]]:
    return [reader for reader, marks in _READERS.items() if any(mark in keys for mark in marks.split())]
