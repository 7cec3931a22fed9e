"""What every trace format is read into."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from evalveto.core.values import as_text, parse_answer
from evalveto.formats.agent import TOOL_CALL, Step

_READS_AS_ERROR = re.compile(r"\s*(\w*(Error|Exception)|ERROR|error)\s*:")


class Unreadable(ValueError):
    """Not a trace in any known format. Skipping what isn't understood could hide a call."""


class NoTrace(Unreadable):
    """It has nothing to say of tools, as opposed to saying it in a way that isn't understood."""


class Said(NamedTuple):
    """Every message has one, if only an empty one."""

    role: str
    content: Any = None


class ToolResult(NamedTuple):
    call_id: Any
    content: Any
    failed: Any = None  # None where the format doesn't say
    name: Any = None
    arguments: Any = None  # some formats repeat them


class ToolRequest(NamedTuple):
    id: Any
    name: Any
    arguments: Any
    result: ToolResult | None = None  # where it stands in the call itself


class ApprovalRequest(NamedTuple):
    id: Any
    call_id: Any


# What every dialect is translated into. A Step is an event.
Part = Said | ToolRequest | ToolResult | ApprovalRequest | Step


def decoded(value: Any) -> Any:
    """Providers carry arguments and results as JSON inside text."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[", "null")):
        try:
            return parse_answer(value)
        except ValueError:
            pass
    return value


def first_of(fields: dict[str, Any], *names: str) -> Any:
    for name in names:
        if (value := fields.get(name)) is not None:
            return value
    return None


def text_of(content: Any) -> Any:
    """A list of text blocks as one text; anything else as it is."""
    if isinstance(content, list) and content and all(map(_is_text_block, content)):
        return "\n".join(block.get("text", block.get("content")) for block in content)
    return content


def _is_text_block(block: Any) -> bool:
    match block:
        case {"type": "text" | "input_text" | "output_text", "text": str()} | {"type": "text", "content": str()}:
            return True
        case {"block_type": "text", "text": str()}:
            return True
    return False


def settle(step: Step, content: Any, failed: Any = None) -> None:
    """Give a call its result. Where the format has no flag for a failure, the content shows it."""
    result = decoded(text_of(content))
    if isinstance(result, dict) and result.get("error") and failed is not False:
        step.error = as_text(result["error"])
    elif failed or (failed is None and isinstance(result, str) and _READS_AS_ERROR.match(result)):
        step.error = as_text(result or "error")
    else:
        step.result = result


@dataclass
class Recording:
    steps: list[Step] = field(default_factory=list)
    inputs: list[Any] = field(default_factory=list)  # what the user said, turn by turn
    output: Any = None  # the last answer
    ids: list[str] = field(default_factory=list)

    def call(self, name: Any, arguments: Any) -> Step:
        if not name or not isinstance(name, str):
            raise Unreadable(f"step {len(self.steps) + 1} is a tool call without a name")
        arguments = {} if arguments == "" else decoded(arguments)
        self.steps.append(step := Step(kind=TOOL_CALL, name=name, arguments=arguments))
        return step
