"""pydantic-ai's agents and results."""

from __future__ import annotations

import dataclasses
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai.messages import BinaryContent, ModelMessagesTypeAdapter, ModelResponse

from ..errors import EntryError
from . import Result, Runner, Turn
from .prompts import prompt_in


def runner(agent: Any, name: str) -> Runner | None:
    if not hasattr(agent, "run_sync"):
        return None

    async def run(turn: Turn) -> Result:
        text, files = prompt_in(turn.input, turn.folder, "deps")
        attached = [BinaryContent(file.data, media_type=file.media_type) for file in files]
        memory = turn.memory or {"messages": "[]", "deps": None}
        given = turn.input.get("deps", memory["deps"]) if isinstance(turn.input, dict) else memory["deps"]
        result = await agent.run(
            [*([text] if text else []), *attached] if files else text,
            message_history=ModelMessagesTypeAdapter.validate_json(memory["messages"]) or None,
            deps=_deps(getattr(agent, "deps_type", object), given, name),
        )
        kept = {"messages": result.all_messages_json().decode(), "deps": given} if turn.is_conversation else None
        return _result(result, result.output)._replace(whole=_answer(result.output), memory=kept)

    return Runner(run)


def _deps(kind: Any, given: Any, name: str) -> Any:
    if kind in (object, Any, None, type(None)):
        return given
    has_fields = dataclasses.is_dataclass(kind) or hasattr(kind, "model_fields")
    try:
        return TypeAdapter(kind).validate_python({} if given is None and has_fields else given)
    except Exception as error:  # also where pydantic can't make such a type at all
        raise EntryError(
            f"{name} needs `deps` of the type {getattr(kind, '__name__', kind)}; write the input as "
            '{"text": ..., "deps": ...} with all of their fields, or name a function that calls the agent with them'
        ) from error


def _answer(output: Any) -> Any:
    if any(kind.__name__ in ("DeferredToolRequests", "DeferredToolCalls") for kind in type(output).__mro__):
        return EntryError("the run stopped for a tool's approval or result; name a function that gives or refuses it")
    return output


def _result(result: Any, output: Any) -> Result:
    messages = result.new_messages()
    replies = [message for message in messages if isinstance(message, ModelResponse)]
    usage = [{"input_tokens": r.usage.input_tokens, "output_tokens": r.usage.output_tokens} for r in replies]
    # The user's files are no part of what the agent did.
    trace = [
        dataclasses.replace(message, parts=[part for part in message.parts if part.part_kind != "user-prompt"])
        for message in messages
    ]
    trace = ModelMessagesTypeAdapter.dump_python(trace, mode="json")
    return Result(_answer(output), result, trace, usage, replies[-1].model_name if replies else None)


def read(value: Any) -> Result | None:
    if isinstance(value, ModelResponse):
        text = "".join(part.content for part in value.parts if part.part_kind == "text")
        return Result(text or EntryError("the model's reply has no text"), value, model=value.model_name)
    if not hasattr(value, "new_messages"):
        return None
    if hasattr(value, "output"):
        return _result(value, value.output)
    return Result(EntryError("it returned an unfinished run; return `await result.get_output()`, or yield its text"))


def piece(value: Any) -> Any:
    return value
