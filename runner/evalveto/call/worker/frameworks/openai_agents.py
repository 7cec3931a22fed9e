"""The agents and results of OpenAI's Agents SDK."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import agents

from ..errors import EntryError
from ..values import plain, with_attributes
from . import Result, Runner, Turn
from .prompts import File, prompt_in


def runner(first: Any, name: str) -> Runner | None:
    if not isinstance(first, agents.Agent):
        return None

    async def run(turn: Turn) -> Result:
        text, files = prompt_in(turn.input, turn.folder, "context")
        content = [*([{"type": "input_text", "text": text}] if text else []), *map(_part, files)] if files else text
        memory = turn.memory or {"items": [], "agent": first.name, "context": None}
        given = turn.input.get("context", memory["context"]) if isinstance(turn.input, dict) else memory["context"]
        # A conversation goes on with the agent that it was handed to.
        if (agent := next((a for a in _team(first, set()) if a.name == memory["agent"]), None)) is None:
            raise EntryError(f"the last turn ended with an agent that isn't among the `handoffs` of {name}")
        context = with_attributes(given)
        result = await agents.Runner.run(
            agent,
            [*memory["items"], {"role": "user", "content": content}],
            context=context,
            run_config=agents.RunConfig(tracing_disabled=True),  # or the SDK uploads the run to OpenAI
        )
        kept = {"items": result.to_input_list(), "agent": result.last_agent.name, "context": context}
        return _result(result)._replace(whole=result.final_output, memory=plain(kept) if turn.is_conversation else None)

    return Runner(run)


def _part(file: File) -> dict[str, Any]:
    url = f"data:{file.media_type};base64,{file.base64}"
    if file.is_image:
        return {"type": "input_image", "image_url": url, "detail": "auto"}
    return {"type": "input_file", "file_data": url, "filename": file.name}


def _team(agent: Any, seen: set[int]) -> Iterator[Any]:
    if agent is not None and id(agent) not in seen:
        seen.add(id(agent))
        yield agent
        for other in agent.handoffs:
            reference = getattr(other, "_agent_ref", None)  # of what `handoff()` made
            yield from _team(other if isinstance(other, agents.Agent) else reference and reference(), seen)


def _result(result: Any) -> Result:
    answer = result.final_output
    if getattr(result, "interruptions", None):
        answer = EntryError("the run stopped for a tool's approval; name a function that gives or refuses it")
    elif not getattr(result, "is_complete", True):
        answer = EntryError("it returned an unfinished run; yield what its `stream_events()` yields")
    usage = [
        {"input_tokens": r.usage.input_tokens, "output_tokens": r.usage.output_tokens} for r in result.raw_responses
    ]
    model = result.last_agent.model
    trace = [item.to_input_item() for item in result.new_items if item.type != "tool_approval_item"]
    return Result(answer, result, trace, usage, getattr(model, "model", model))


def read(value: Any) -> Result | None:
    return _result(value) if hasattr(value, "final_output") else None


def piece(value: Any) -> Any:
    return value.data if value.type == "raw_response_event" else ""
