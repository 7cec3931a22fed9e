"""LangGraph's graphs."""

from __future__ import annotations

import base64
import inspect
import pickle
import uuid
import zlib
from collections.abc import Iterator
from typing import Any, get_type_hints

from langchain_core.messages import (
    AIMessage,
    convert_to_messages,
    convert_to_openai_messages,
    messages_from_dict,
    messages_to_dict,
)
from langgraph.checkpoint.memory import MemorySaver
from langgraph.types import Command

from ..errors import EntryError, listed
from . import Result, Runner, Turn
from .langchain import (
    HISTORY_KEYS,
    Invoker,
    as_message,
    chain_result,
    is_same,
    key_for_text,
    observed,
    state_result,
    user_message,
)
from .prompts import has_files


def runner(found: Any, name: str) -> Runner | None:
    if hasattr(found, "add_node"):  # whoever compiles it would choose a checkpointer
        found = found.compile(checkpointer=MemorySaver())
    if not hasattr(found, "checkpointer"):
        return None
    graph = _Graph(found, name)
    return Runner(graph.run, bool(found.checkpointer or graph.history_key))


def _fields(schema: Any) -> list[str]:
    if schema is None:
        return []
    return list(getattr(schema, "model_fields", None) or get_type_hints(schema))


def _holds_dicts(channel: Any) -> bool:
    """A graph that calls a provider's own SDK keeps its messages as that takes them."""
    converts = "add_messages" in repr(getattr(channel, "operator", None))
    return not converts and "dict" in str(channel.ValueType).lower()


def _versions(graph: Any, config: dict[str, Any]) -> dict[str, Any]:
    """Of the state's keys. A turn that fills no answer leaves the last turn's standing."""
    return dict(graph.checkpointer.get({"configurable": config})["channel_versions"])


def _direct_tools(graph: Any) -> Iterator[str]:
    """Those with `return_direct`, in its subgraphs too."""
    for node in getattr(graph, "nodes", {}).values():
        tools = getattr(node.bound, "tools_by_name", {})
        yield from (name for name, tool in tools.items() if tool.return_direct)
        yield from (name for inner in getattr(node, "subgraphs", ()) for name in _direct_tools(inner))


class _Graph:
    def __init__(self, graph: Any, name: str) -> None:
        self.graph, self.name, self.call = graph, name, Invoker()
        builder = getattr(graph, "builder", None)  # the functional API has none, and takes any input
        schema = getattr(builder, "input_schema", None) or getattr(builder, "input", None)
        self.keys = [key for key in builder.schemas[schema] if key != "__root__"] if builder else []
        self.context_keys = _fields(getattr(graph, "context_schema", None))
        self.history_key = next((key for key in ("messages", *HISTORY_KEYS) if key in self.keys), None)
        self.is_plain = self.history_key == "messages" and _holds_dicts(graph.channels["messages"])
        self.direct = set(_direct_tools(graph))
        takes = inspect.signature(graph.ainvoke).parameters
        self.options = {"durability": "exit"} if graph.checkpointer and "durability" in takes else {}

    async def run(self, turn: Turn) -> Result:
        memory = turn.memory or {"thread": str(uuid.uuid4()), "context": {}}
        given, context = self._input(turn, memory)
        config = {"thread_id": memory["thread"]}
        options = self.options | ({"context": context} if self.context_keys else {})
        before, versions = {}, {}
        if "saved" in memory:
            before = (await (resumed := self._resumed(memory)).aget_state({"configurable": config})).values
            versions = _versions(resumed, config)
        graph, state, observer = await self.call(lambda: self._resumed(memory), given, config, **options)
        now = _versions(graph, config) if versions else {}
        unwritten = [key for key, version in versions.items() if now.get(key) == version]
        before = before if isinstance(before, dict) else {}
        result = observed(self._result(state, given, before, unwritten, observer.written), observer)
        if not turn.is_conversation:
            return result
        memory = memory | {"context": context, "asking": isinstance(state, dict) and "__interrupt__" in state}
        if saver := graph.checkpointer:
            tables = ({key: dict(row) for key, row in saver.storage.items()}, dict(saver.writes), dict(saver.blobs))
            memory["saved"] = base64.b64encode(zlib.compress(pickle.dumps(tables))).decode()
        elif self.history_key == "messages":
            memory["messages"] = messages_to_dict(convert_to_messages(state.get("messages", [])))
        elif self.history_key:
            said = [as_message(turn.input), as_message(result.answer, AIMessage)]
            memory["messages"] = [*memory.get("messages", []), *messages_to_dict(said)]
        return result._replace(memory=memory)

    def _resumed(self, memory: dict[str, Any]) -> Any:
        """The graph with a checkpointer for this conversation alone. The app's own may be a real database."""
        if not self.graph.checkpointer:
            return self.graph
        saver = MemorySaver(serde=getattr(self.graph.checkpointer, "serde", None))
        if "saved" in memory:
            storage, writes, blobs = pickle.loads(zlib.decompress(base64.b64decode(memory["saved"])))
            for thread, row in storage.items():
                saver.storage[thread].update(row)
            saver.writes.update(writes)
            saver.blobs.update(blobs)
        return self.graph.copy({"checkpointer": saver})

    def _input(self, turn: Turn, memory: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        given, context = turn.input, dict(memory["context"])
        if memory.get("asking") and self.graph.checkpointer:
            return Command(resume=given), context
        if not self.keys:
            return given, context
        if isinstance(given, dict):
            given = dict(given)
            context |= {key: given.pop(key) for key in self.context_keys if key in given and key not in self.keys}
            if list(given) == ["text"] and "text" not in self.keys:
                given = given["text"]
        turn = turn._replace(input=given)
        if has_files(given) and "files" not in self.keys and "messages" in self.keys:
            given = {"messages": [user_message(turn)]}
        elif isinstance(given, list) and "messages" in self.keys:
            given = {"messages": given}
        elif isinstance(given, str):
            key = key_for_text([key for key in self.keys if key not in HISTORY_KEYS], turn, self.name, is_state=True)
            given = {key: given}
        if not isinstance(given, dict) or not given.keys() <= set(self.keys):  # a graph would drop other keys unseen
            raise EntryError(f"the input of {self.name} is text, or an object with only {listed(self.keys)}")
        earlier = messages_from_dict(memory.get("messages", []))
        if "messages" in given:
            said = given["messages"]
            given["messages"] = [*earlier, *convert_to_messages(said if isinstance(said, list) else [said])]
        elif self.history_key and not self.graph.checkpointer:
            given.setdefault(self.history_key, earlier)
        if self.is_plain and "messages" in given:
            given["messages"] = convert_to_openai_messages(given["messages"])
        return given, context

    def _result(
        self, state: Any, given: Any, before: dict[str, Any], unwritten: list[str], written: dict[str, int]
    ) -> Result:
        if not isinstance(state, dict):
            return chain_result(state, given, None)
        given = given if isinstance(given, dict) else {}
        new = None
        if isinstance(state.get("messages"), list):
            old = convert_to_messages([*before.get("messages", []), *given.get("messages", [])])
            messages = convert_to_messages(state["messages"])
            new = [m for m in messages if not any(m is o or (m.id == o.id if m.id and o.id else m == o) for o in old)]
        stale = [*unwritten, *(key for key in state if is_same(state, given, key))]
        declared = dict.fromkeys(self.graph.output_channels if self.keys else ())
        result = (
            state_result(declared | state, stale, new, written, self.direct)
            if self.keys or new
            else Result(state, state)
        )
        if questions := state.get("__interrupt__"):
            return result._replace(answer=questions[0].value if len(questions) == 1 else [q.value for q in questions])
        return result


def read(value: Any) -> Result | None:
    return None  # a graph returns LangChain's messages


def piece(value: Any) -> Any:
    return value
