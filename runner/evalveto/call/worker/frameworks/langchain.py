"""LangChain's Runnables, messages and documents."""

from __future__ import annotations

import asyncio
import json
import re
import uuid
from collections.abc import Callable, Collection
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, messages_from_dict, messages_to_dict
from langchain_core.runnables import Runnable

from ..errors import EntryError, listed
from ..values import plain
from . import Result, Runner, Turn
from .prompts import File, has_files, prompt_in

HISTORY_KEYS = ("chat_history", "history")
QUESTION_KEYS = ("question", "input", "query", "user_input", "message", "text")
_ANSWER_KEYS = ("final_answer", "answer", "reply", "response", "generation")
_VAGUE_KEYS = ("output", "result")  # these may as well hold a step's result
_SAYS_ANSWER = re.compile(r"(?i)(.*_)?(answer|reply|response|generation)|final(_?(output|result|text|message))?")
_SAYS_ASIDE = re.compile(r"(?i)(tool|api|http|raw|search|draft|expected)_.*")
_NO_ANSWER = "say where the answer stands with `app.reply.output`"


class Observer(BaseCallbackHandler):  # type: ignore[misc]
    """Sees the model's replies and the retrievers' documents, which a chain needn't return."""

    run_inline = True

    def __init__(self) -> None:
        self.replies: list[Any] = []
        self.documents: list[Any] = []
        self.searches: set[Any] = set()
        self.root: Any = None
        self.nodes: dict[Any, tuple[int, dict[str, Any]]] = {}  # those under way, with their step and their state
        self.written: dict[str, int] = {}  # the last step of a graph in which a node wrote each key

    def on_chain_start(self, _: Any, inputs: Any, *, run_id: Any, parent_run_id: Any = None, **more: Any) -> None:
        self.root = self.root or run_id
        step = (more.get("metadata") or {}).get("langgraph_step")
        if parent_run_id == self.root and step is not None:
            self.nodes[run_id] = step, dict(_as_state(inputs))  # a node may change it in place

    def on_chain_end(self, outputs: Any, *, run_id: Any, **_: Any) -> None:
        if run_id in self.nodes:
            step, before = self.nodes.pop(run_id)
            for output in outputs if isinstance(outputs, (list, tuple)) else [outputs]:
                update = _as_state(output.update if hasattr(output, "goto") else output)
                # A node may return the whole state, of which it has changed a part.
                self.written |= {key: step for key in update if not is_same(update, before, key)}

    def on_llm_end(self, response: Any, **_: Any) -> None:
        self.replies += [getattr(choices[0], "message", None) for choices in response.generations if choices]

    def on_retriever_start(self, *_: Any, run_id: Any, **__: Any) -> None:
        self.searches.add(run_id)

    def on_retriever_end(self, documents: Any, *, parent_run_id: Any = None, **_: Any) -> None:
        if parent_run_id not in self.searches:  # of one retriever inside another, only what the outer one keeps
            self.documents += [document for document in documents if document not in self.documents]


def _as_state(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else getattr(value, "__dict__", {})


def is_same(state: dict[str, Any], other: dict[str, Any], key: str) -> bool:
    return key in other and (state[key] is other[key] or (state[key] == other[key]) is True)


class Invoker:
    """Calls `ainvoke`, unless the app turns out to have middleware that is sync only."""

    def __init__(self) -> None:
        self.is_sync = False

    async def __call__(
        self, make: Callable[[], Any], given: Any, configurable: dict[str, Any], **options: Any
    ) -> tuple[Any, Any, Observer]:
        """What `make` made for this try, and what that returned."""
        runnable, config = make(), {"configurable": configurable, "callbacks": [observer := Observer()]}
        if self.is_sync:
            return runnable, await asyncio.to_thread(runnable.invoke, given, config, **options), observer
        try:
            return runnable, await runnable.ainvoke(given, config, **options), observer
        except NotImplementedError as error:
            if "Asynchronous implementation" not in str(error):  # it comes before any tool has run
                raise
        self.is_sync = True
        return await self(make, given, configurable, **options)


def runner(chain: Any, name: str) -> Runner | None:
    if not isinstance(chain, Runnable):
        return None
    keeps_history = hasattr(chain, "get_session_history")
    schema = _input_schema(chain)
    keys = list(schema.get("properties", ())) if schema.get("type") == "object" else []
    takes_messages = any(form.get("type") == "array" for form in schema.get("anyOf", [schema]))
    history_key = None if keeps_history else next((key for key in HISTORY_KEYS if key in keys), None)
    asked = [key for key in keys if key != history_key and key in schema.get("required", keys)]
    call = Invoker()

    async def run(turn: Turn) -> Result:
        earlier, given = messages_from_dict(turn.memory or []), turn.input
        said = user_message(turn) if isinstance(given, str) or (has_files(given) and "files" not in keys) else None
        if said and "messages" in keys and set(asked) <= {"messages"}:
            given = {"messages": [*([] if keeps_history else earlier), said]}
        elif said and takes_messages:
            given = [*([] if keeps_history else earlier), said]
        elif said and asked:
            given = {key_for_text(asked, turn, name): given}
        elif said:
            _refuse_files(turn, name)
        if history_key and isinstance(given, dict):
            given = {history_key: earlier, **given}
        make = (lambda: _with_history(chain, earlier)) if keeps_history else lambda: chain
        session = str(uuid.uuid4())
        used, value, observer = await call(make, given, {"session_id": session, "thread_id": session})
        result = observed(chain_result(value, given, len(earlier) + 1), observer)
        if not turn.is_conversation:
            return result
        if keeps_history:
            return result._replace(memory=messages_to_dict(used.get_session_history().messages))
        new = result.trace if _are_messages(result.trace) else [as_message(result.answer, AIMessage)]
        said = said or as_message(turn.input)
        return result._replace(memory=messages_to_dict([*earlier, said, *new]))

    return Runner(run, keeps_history or takes_messages or bool(history_key) or "messages" in keys)


def _input_schema(chain: Any) -> dict[str, Any]:
    try:
        schema: dict[str, Any] = chain.get_input_jsonschema()
    except Exception:  # a step's input has a type that JSON Schema can't describe
        return {}
    return {} if list(schema.get("properties", ())) == ["root"] else schema


def _with_history(chain: Any, earlier: list[Any]) -> Any:
    """A RunnableWithMessageHistory whose store is this conversation's, and not the app's real one."""
    from langchain_core.chat_history import InMemoryChatMessageHistory

    store = InMemoryChatMessageHistory(messages=list(earlier))
    specs = chain.history_factory_config[:1]
    return chain.model_copy(update={"get_session_history": lambda: store, "history_factory_config": specs})


def as_message(value: Any, kind: Any = HumanMessage) -> Any:
    """An input or an answer, for a history that the chain doesn't keep itself."""
    asked = [value.get(key) for key in QUESTION_KEYS] if kind is HumanMessage and isinstance(value, dict) else []
    text = next((text for text in (value, *asked) if isinstance(text, str)), None)
    return kind(text if text is not None else "" if isinstance(value, EntryError) else json.dumps(plain(value)))


def user_message(turn: Turn) -> Any:
    text, files = prompt_in(turn.input, turn.folder)
    return HumanMessage([*([{"type": "text", "text": text}] if text else []), *map(_block, files)] if files else text)


def _block(file: File) -> dict[str, Any]:
    block = {"source_type": "base64", "data": file.base64, "mime_type": file.media_type}
    return {"type": "image", **block} if file.is_image else {"type": "file", "filename": file.name, **block}


def _refuse_files(turn: Turn, name: str) -> None:
    if not isinstance(turn.input, str):
        raise EntryError(f"{name} takes no messages, so it can't be given `files`; write the input with its own keys")


def key_for_text(keys: Collection[str], turn: Turn, name: str, is_state: bool = False) -> str:
    """A prompt needs all of its keys, while a state's others are for the graph to fill."""
    _refuse_files(turn, name)
    likely = [key for key in ("messages", *QUESTION_KEYS) if key in keys] if is_state else []
    if len(fitting := likely or list(keys)) != 1:
        raise EntryError(f"{name} takes {listed(keys)}, so write the input as an object with those that it reads")
    return fitting[0]


def _are_messages(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, BaseMessage) for item in value)


def _documents(value: Any) -> list[Any]:
    """Also with their scores."""
    items = [item[0] if isinstance(item, tuple) and item else item for item in value] if isinstance(value, list) else []
    return items if all(isinstance(item, Document) for item in items) else []


def _text(message: Any) -> str:
    blocks = [message.content] if isinstance(message.content, str) else message.content
    texts = (b if isinstance(b, str) else b.get("text", "") if b.get("type") == "text" else "" for b in blocks)
    return "".join(texts)


def _answer_in(value: Any) -> Any:
    if not isinstance(value, BaseMessage):
        return value
    if text := _text(value):
        return text
    asks = " and only asks for tools" if getattr(value, "tool_calls", None) else ""
    return EntryError(f"the last message has no text{asks}; {_NO_ANSWER}")


def _of_this_turn(messages: list[Any], start: int | None) -> list[Any]:
    """A graph may trim its messages, so the user's last one marks the place where `start` doesn't."""
    asked = [at for at, message in enumerate(messages) if isinstance(message, HumanMessage)]
    if start is not None and start - 1 in asked:
        return messages[start:]
    return messages[asked[-1] + 1 :] if asked else messages


def _spent(result: Result, messages: list[Any]) -> Result:
    replies = [message for message in messages if isinstance(message, AIMessage)]
    about = replies[-1].response_metadata if replies else {}
    usage = [reply.usage_metadata for reply in replies]
    return result._replace(usage=usage, model=about.get("model_name") or about.get("model"))


def observed(result: Result, observer: Observer) -> Result:
    result = result._replace(chunks=result.chunks or observer.documents)
    return _spent(result, observer.replies) if observer.replies else result


def _is_named_an_answer(key: str) -> bool:
    return bool(_SAYS_ANSWER.fullmatch(key)) and not _SAYS_ASIDE.fullmatch(key)


def _last_answer(filled: dict[str, Any], written: dict[str, int]) -> str | EntryError | None:
    """The key. Of all that could be the answer, it is the one that was written last."""
    named = [key for key in filled if key == "messages" or _is_named_an_answer(key)]
    if not named:
        return None
    last = max(written.get(key, -1) for key in named)
    # A later node may have written the text that users see. A single word is a label, such as a grade or a route.
    later = [key for key, value in filled.items() if written.get(key, -1) > last and isinstance(value, str)]
    if later := [key for key in later if key in _VAGUE_KEYS or " " in filled[key].strip()]:
        final = max(later, key=written.__getitem__)
        keys = [final] if final == "output" else [*(key for key in named if written.get(key, -1) == last), *later]
    else:
        keys = [key for key in named if written.get(key, -1) == last]
        keys = [key for key in keys if filled[key] != ""] or keys
        keys = [key for key in keys if key.startswith(("structured", "final"))] or keys
    if all(is_same({"": filled[key]}, {"": filled[keys[0]]}, "") for key in keys):
        return keys[0]
    return EntryError(f"the answer could be any of {listed(keys)}; {_NO_ANSWER}")


def state_result(
    state: dict[str, Any],
    stale: Collection[str],
    new: list[Any] | None,
    written: dict[str, int] | None = None,
    direct: Collection[str] = (),
) -> Result:
    """`stale` are the keys that this turn didn't fill, and `new` is the messages that it added.

    `written` has the step that last wrote each key, and `direct` the tools whose result is meant for the user.
    """
    own = {key: value for key, value in state.items() if key not in stale and value is not None}
    found = [documents for value in state.values() if (documents := _documents(value))]
    artifacts = [document for message in new or () for document in _documents(getattr(message, "artifact", None))]
    rest = {
        key: _answer_in(value)
        for key, value in own.items()
        if not (_documents(value) or _are_messages(value) or key in ("messages", "intermediate_steps", *HISTORY_KEYS))
    }
    filled = dict(rest)
    if new and (isinstance(new[-1], AIMessage) or (new[-1].type == "tool" and new[-1].name in direct)):
        said = _answer_in(new[-1])
        filled |= {} if isinstance(said, EntryError) and any(map(_is_named_an_answer, rest)) else {"messages": said}
    elif new and new[-1].type == "tool" and not any(_is_named_an_answer(key) or key == "output" for key in rest):
        filled["messages"] = EntryError(f"the run ended on a tool's result, which is no answer; {_NO_ANSWER}")
    unfilled = [key for key in state if key not in rest and key.startswith("final") and _is_named_an_answer(key)]
    answer: Any
    if isinstance(chosen := _last_answer(filled, written or {}), EntryError):
        answer = chosen
    elif unfilled and chosen != "messages" and not str(chosen).startswith(("structured", "final")):
        answer = EntryError(f"this turn left no answer in {listed(unfilled)}; {_NO_ANSWER}")
    elif chosen:
        answer = filled[chosen]
    elif key := next((key for key in _VAGUE_KEYS if key in rest), None):
        answer = rest[key]
    elif not rest or any(map(_is_named_an_answer, state)):
        answer = EntryError(f"this turn left no answer among {listed(state) or 'its keys'}; {_NO_ANSWER}")
    else:
        answer = next(iter(rest.values())) if len(rest) == 1 else rest
    trace = state.get("intermediate_steps") if new is None else new
    return _spent(Result(answer, state, trace, chunks=found[-1] if found else artifacts), new or [])


def chain_result(value: Any, given: Any, start: int | None) -> Result:
    if isinstance(value, BaseMessage):
        return _spent(Result(_answer_in(value), value, [value]), [value])
    if _are_messages(value):
        return state_result({"messages": value}, (), _of_this_turn(value, start))._replace(whole=value)
    if not isinstance(value, dict):
        return Result(value, value, chunks=_documents(value))
    if "parsed" in value and isinstance(value.get("raw"), BaseMessage):  # structured output, with `include_raw`
        unparsed = EntryError("the model's reply doesn't fit the structured output's schema")
        return _spent(Result(unparsed if value["parsed"] is None else value["parsed"], value), [value["raw"]])
    echoed = [key for key in value if (key in given if isinstance(given, dict) else value[key] is given)]
    has_messages = _are_messages(value.get("messages"))
    passes_on = echoed and any(key in value for key in (*_ANSWER_KEYS, *_VAGUE_KEYS)) and _passes_all(value, given)
    if has_messages or passes_on or any(map(_documents, value.values())):
        return state_result(value, echoed, _of_this_turn(value["messages"], start) if has_messages else None)
    return Result(value, value)


def _passes_all(value: dict[str, Any], given: Any) -> bool:
    """Whether the chain added to its input, as opposed to a model's JSON that happens to share a key with it."""
    return not isinstance(given, dict) or all(key in value and value[key] == item for key, item in given.items())


def read(value: Any) -> Result | None:
    """Any other object that a function returns is its own answer, with or without messages in it."""
    is_state = isinstance(value, dict) and value.keys() <= {"messages", "structured_response"}
    return chain_result(value, None, None) if is_state or isinstance(value, BaseMessage) else None


def piece(value: Any) -> Any:
    message = value[0] if isinstance(value, tuple) else value
    if not isinstance(message, BaseMessage):
        return value
    return _text(message) if isinstance(message, AIMessage) else ""
