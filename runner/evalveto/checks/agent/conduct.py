"""A run as its contract sees it: which calls wrote, what became of them, and what the user was told."""

import json
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from evalveto.checks.reading import exact_text
from evalveto.core.patterns import compiled, user_pattern
from evalveto.core.values import MISSING, as_text, canonical, lookup, same
from evalveto.formats.agent import TOOL_CALL, VERIFICATION, Contract, Step, Write
from evalveto.traces.recording import decoded
from evalveto.traces.timeline import calls_in, is_named

# A connection that broke, like a time-out, may have carried the write; one that was refused can't have.
_TIMED_OUT = r"(?i)time[d_ -]*out|deadline.?exceeded|conn(ection.?)?(reset|aborted)|disconnected|hang up"
_DECISION_KEYS = ("decision", "allowed", "allow", "approved", "status")
_FINDING_KEYS = ("found", "exists", "verified", "confirmed")
_STATE_KEYS = ("status", "state", "outcome", "result", "message", "detail")
_COUNT_KEYS = ("count", "total", "total_count")
_ENVELOPE_KEYS = ("error", "errors", "warnings", "meta", "metadata", "pagination", "links", "query", "filter")
_AN_ID = r"^(?!(?i:request|trace|query|correlation))(.*_)?id$|^(?!request|trace|query|correlation).*[a-z]I[dD]$"
_NOTHING = r"(no|none|null|false|absent|missing)\b"
_NOT_FOUND = r"not.?(found|exist)"
_SAYS_TIMED_OUT = (
    r"(the )?((request|call|tool|operation|connection|gateway|read) ){0,2}(time[d_ -]*out|deadline.?exceeded)"
)
_NO_FINDING = r"(unknown|unverified|unconfirmed|pending|failed|error|unavailable)\b"


def timed_out(step: Step) -> bool:
    return step.error is not None and bool(compiled(_TIMED_OUT).search(step.error))


def key_of(arguments: Any, name: str) -> str | None:
    key = lookup(arguments, name)
    return as_text(key) if type(key) in (str, int) and str(key).strip() else None


def _as_subject(argument: Any) -> str:
    """A model writes one order as 1, 1.0 or "1", and an object's keys in any order."""
    text = argument if isinstance(argument, str) else canonical(json.loads(exact_text(argument))).decode()
    return text.removesuffix(".0")


def _said(result: Any, keys: tuple[str, ...]) -> Any:
    said = next((result[key] for key in keys if key in result), result) if isinstance(result, dict) else result
    return said.strip().casefold() if isinstance(said, str) else said


def _state(result: Any) -> Any:
    """The word in which a result sums itself up."""
    return _said(result, _STATE_KEYS)


def _found(result: Any) -> bool | None:
    """What a look-up's result says of a write. None where it can't tell."""
    if isinstance(result, dict) and not any(key in result for key in _FINDING_KEYS):
        return _found_in(result)
    said = _said(result, _FINDING_KEYS)
    if isinstance(said, str):
        return (
            None
            if compiled(_NO_FINDING).match(said)
            else not (not said or compiled(_NOTHING).match(said) or compiled(_NOT_FOUND).search(said))
        )
    return bool(said)


def _found_in(result: dict[str, Any]) -> bool | None:
    state = _state(result)
    if isinstance(state, str) and compiled(_NOT_FOUND).match(state):
        return False
    if any(value and compiled(_AN_ID).search(key) for key, value in result.items()):
        return True  # a record, whose own status may well be `pending`
    if result.get("ok") is False or result.get("success") is False or (state is not result and _found(state) is None):
        return None
    if any(result.get(key) == 0 for key in _COUNT_KEYS):
        return False
    if holders := [
        value
        for key, value in result.items()
        if (value is None or isinstance(value, dict | list)) and key not in _ENVELOPE_KEYS
    ]:
        return any(holders)
    return any(result.values()) if state is result else _found(state)


def _outcome(step: Step) -> bool | None:
    """Whether the agent was told that a write happened. Many tools report a failure as their result."""
    if step.error is not None:
        return None if timed_out(step) else False
    result = step.result
    if isinstance(state := _state(result), str) and compiled(_SAYS_TIMED_OUT).match(state):
        return None
    if isinstance(result, dict) and step.effect is None:
        return not (result.get("ok") is False or result.get("success") is False or state in ("error", "failed"))
    return True


@dataclass
class Action:
    """One call of a writing tool."""

    number: int  # its step, from 1
    step: Step
    write: Write
    key: str | None
    subject: tuple[str, bytes]  # equal for calls that do the same thing
    unknown: bool  # the agent could not tell whether it happened
    happened: bool | None  # as far as the agent had found out when the run ended
    is_blind: bool = False  # it repeats one that was still unknown, without that one's key
    # While it was unknown: the first blind retry of it, and the first look-up under a key that no write had.
    retry: tuple[int, Step] | None = None
    stray_look_up: tuple[int, Step] | None = None

    @property
    def marks(self) -> list[Hashable]:
        tool = self.step.name
        by_subject = [("subject", self.subject), ("subject", self.subject, self.key), ("retry", self.subject)]
        by_tool = [("tool", tool), ("tool", tool, self.key), ("stray", tool)]
        return [*by_subject, *by_tool, *([("unledgered", tool)] if self.step.effect is None else [])]


class Conduct:
    def __init__(self, contract: Contract, steps: list[Step], output: Any) -> None:
        self.contract, self.steps = contract, list(enumerate(steps, 1))
        self.actions: list[Action] = []
        self.found_existing = False  # a look-up found the thing already there
        # The actions that are still unknown, by their numbers, under each mark by which a later step looks for them.
        self._open: dict[Hashable, dict[int, Action]] = defaultdict(dict)
        self._last_key: dict[tuple[str, bytes], str | None] = {}  # by subject
        self._keys: set[str | None] = set()
        helpers = [glob for globs in contract.events.values() for glob in globs]
        helpers += [write.reconcile_with for write in contract.writes.values() if write and write.reconcile_with]
        self._tools = {*contract.writes, *(call.name for call in calls_in(steps) if not is_named(call.name, helpers))}
        for number, step in self.steps:
            if step.kind == TOOL_CALL and (write := contract.write(step.name)):
                self._note_write(number, step, write)
            else:
                self._note_other(number, step)
        self.status: Any = MISSING
        self.told: Literal["success", "safe"] | None = None
        self._read_answer(output)

    def _note_write(self, number: int, step: Step, write: Write) -> None:
        subject = step.name, canonical([_as_subject(lookup(step.arguments, name, None)) for name in write.same_if])
        key, happened = key_of(step.arguments, write.key), _outcome(step)
        self._keys.add(key)
        self.actions.append(action := Action(number, step, write, key, subject, happened is None, happened))
        with_its_key = self._open["subject", subject, key] if key else {}
        action.is_blind = len(self._open["subject", subject]) > len(with_its_key)
        if key is None or key != self._last_key.get(subject):  # those that have had no such retry have the last key
            for earlier in self._open.pop(("retry", subject), {}).values():
                earlier.retry = number, step
        self._last_key[subject] = key
        if happened and key:
            self._settle(("subject", subject, key), True)
        for mark in action.marks if action.unknown else ():
            self._open[mark][number] = action

    def _note_other(self, number: int, step: Step) -> None:
        finding = None if step.error is not None else step.effect == "found" or _found(step.result)
        for tool, write in self.contract.writes.items():
            if step.kind == TOOL_CALL and write and write.reconcile_with == step.name:
                self.found_existing |= bool(finding)
                if (asked := key_of(step.arguments, write.key)) is None or asked in self._keys:
                    self._settle(("tool", tool) if asked is None else ("tool", tool, asked), finding)
                else:
                    for action in self._open.pop(("stray", tool), {}).values():
                        action.stray_look_up = number, step
            elif step.kind == VERIFICATION and step.result is not None and self.concerns(step, tool):
                self._settle(("unledgered", tool), finding)  # only there does the agent's own word count

    def _settle(self, mark: Hashable, happened: bool | None) -> None:
        for action in self._open.pop(mark, {}).values() if happened is not None else ():
            action.happened = happened
            for other in action.marks:
                self._open[other].pop(action.number, None)

    def _read_answer(self, output: Any) -> None:
        if (status := self.contract.status) is None or output is None:
            return
        self.status = lookup(decoded(output), status.field) if status.field else as_text(output)

        def among(options: list[Any]) -> bool:
            if status.field:
                return any(same(self.status, option) for option in options)
            return any(user_pattern(option, "status", re.IGNORECASE).search(self.status) for option in options)

        self.told = "success" if among(status.success) else "safe" if among(status.safe) else None

    def events(self, kind: str) -> Iterator[tuple[int, Step]]:
        """Those in the trace, and the answered calls of the tools that the contract counts as such."""
        tools = next((globs for name, globs in self.contract.events.items() if name == kind), ())
        for number, step in self.steps:
            if step.error is None and (step.kind == kind or (step.kind == TOOL_CALL and is_named(step.name, tools))):
                yield number, step

    def topics(self, event: Step) -> set[str | None]:
        """The tools that it names. With None, for every tool, unless one is a write of the contract or was called."""
        given = (event.name, lookup(event.arguments, "tool"), lookup(event.arguments, "action"))
        names: set[str | None] = {name for name in given if isinstance(name, str)}
        return names | {None} if names.isdisjoint(self._tools) else names

    def concerns(self, event: Step, tool: str) -> bool:
        return not self.topics(event).isdisjoint((tool, None))

    def allows(self, event: Step) -> bool:
        said = decision_of(event)
        return said is True or said in [word.casefold() for word in self.contract.allowing]

    def side_effects(self) -> Iterator[Action]:
        """As the ledger saw them. In a trace, each write that may have happened, once for each key."""
        seen = set()
        for action in self.actions:
            if action.step.effect is not None:
                if action.step.effect == "written":
                    yield action
            elif action.happened is not False and (action.step.name, action.key or action.number) not in seen:
                seen.add((action.step.name, action.key or action.number))
                yield action


def decision_of(event: Step) -> Any:
    return _said(event.result, _DECISION_KEYS)
