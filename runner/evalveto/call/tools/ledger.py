"""Playing a case's scripted tools, and keeping the record of what was really done."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from msgspec import UNSET

from evalveto.checks.agent.conduct import key_of
from evalveto.core.errors import nearest
from evalveto.core.wording import unmarked
from evalveto.formats.agent import (
    DEFAULT_KEY,
    TIMEOUT_AFTER_WRITE,
    TOOL_CALL,
    ScriptedCall,
    Step,
    ToolReply,
    ToolScript,
)

MOST_CALLS = 1000
TIMED_OUT = "timed out"


class Ledger:
    """Of one try at one turn. It starts from what the conversation's earlier turns left."""

    def __init__(self, scripts: Mapping[str, ToolScript], earlier: "Ledger | None" = None) -> None:
        self.scripts = scripts
        self.steps: list[Step] = []
        self.counts: Counter[str] = Counter(earlier.counts if earlier else ())
        self.written: list[tuple[str, str | None, Any]] = list(earlier.written if earlier else ())  # tool, key, result
        self.misuse: str | None = None  # the first call that the script has no answer for
        self.touched: bool = bool(earlier and earlier.touched)
        self.received = 0  # bytes

    def refuse(self, why: str) -> dict[str, Any]:
        self.misuse = self.misuse or why
        return {"error": {"type": "unscripted", "message": unmarked(why)}}

    def answer(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """The body of the reply."""
        if len(self.steps) >= MOST_CALLS:
            return self.refuse(f"the app made more than the limit of {MOST_CALLS:,} tool calls")
        self.steps.append(step := Step(kind=TOOL_CALL, name=name, arguments=arguments))
        self.counts[name] += 1
        if (script := self.scripts.get(name)) is None:
            step.error = "unscripted"
            return self.refuse(f"unscripted call: the case's `tools` has no `{name}`{nearest(name, self.scripts)}")
        if (reply := self._scripted(script, self.counts[name], step)) is None:
            step.error = "unscripted"
            return self.refuse(
                f"unscripted call: the case's `tools` has no answer for call {self.counts[name]} of `{name}`"
            )
        if isinstance(reply, str):
            step.error, result = TIMED_OUT, _record_of(script)
        elif reply.error is not None:
            step.error, result = reply.error, None
        else:
            result = reply.result
        if script.writes:
            happens = step.error is None or reply == TIMEOUT_AFTER_WRITE
            step.effect, result = self._write(name, script, arguments, result) if happens else ("none", None)
        if step.error is None:
            step.result = result
            return {"result": result}
        if isinstance(reply, str):  # the two kinds of time-out must look alike
            return {"error": {"type": "timeout", "message": f"{name} {TIMED_OUT}"}}
        return {"error": {"type": "error", "message": step.error}}

    def _scripted(self, script: ToolScript, number: int, step: Step) -> ScriptedCall | None:
        if number <= len(script.calls):
            return script.calls[number - 1]
        if script.finds:
            key = key_of(step.arguments, script.key or self.scripts[script.finds].key or DEFAULT_KEY)
            found = [
                result for tool, its_key, result in self.written if tool == script.finds and key in (None, its_key)
            ]
            step.effect = "found" if found else "absent"
            return ToolReply(found[0] if found else None)
        return script if script.result is not UNSET or script.error is not None else None

    def _write(self, name: str, script: ToolScript, arguments: dict[str, Any], result: Any) -> tuple[str, Any]:
        key = key_of(arguments, script.key or DEFAULT_KEY)
        for tool, its_key, first_result in self.written if key is not None else ():
            if (tool, its_key) == (name, key):
                return "deduplicated", first_result
        self.written.append((name, key, result))
        return "written", result


def _record_of(script: ToolScript) -> Any:
    """What a write that timed out would have returned."""
    results = (reply.result for reply in (script, *script.calls) if isinstance(reply, ToolReply))
    return next((result for result in results if result is not UNSET), {"written": True})
