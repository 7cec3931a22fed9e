"""A model's request and reply, whatever the API."""

from typing import Any, Literal, NamedTuple

from evalveto.formats.agent import Step

Api = Literal["chat", "completions", "responses", "anthropic", "gemini", "converse", "invoke", "ollama", "embeddings"]
# What a request has to do with the provider's own state. It `reads` an earlier reply, a stored prompt, a file, a cache
# or a hosted tool, and it `writes` to a conversation or starts a background job.
State = Literal["none", "reads", "writes"]


class ModelRequest(NamedTuple):
    api: Api
    url: str
    model: str | None  # from the body or the path
    body: dict[str, Any]  # without the fields that don't shape the reply, such as `user` and `prompt_cache_key`
    state: State = "none"


class Part(NamedTuple):
    """One piece of a request, as a person would point at it.

    The last is the `layout`: a digest of how the others are nested and ordered. It changes with most of them, so it is
    worth telling only where nothing else differs.
    """

    kind: Literal["model", "setting", "system", "tool", "message", "layout"]
    place: str  # such as `system prompt`, `temperature`, `tool refund` or `user message`; may repeat
    text: str
    is_aside: bool = False  # it holds the other fields of the message or block before it, such as a call's id


class Tokens(NamedTuple):
    input: int  # with those that were read from the provider's cache, or written to it
    output: int  # with reasoning
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0
    cache_write_1h: int = 0  # of those written, the ones that are kept for an hour, at a higher rate


class ModelReply(NamedTuple):
    is_whole: bool  # it is understood, reached its API's end, and holds no error
    error: Any = None  # the error object in its body or stream, with `code`, `status` or `type` where it gives one
    model: str | None = None
    tokens: Tokens | None = None
    tool_calls: tuple[tuple[str | None, Step], ...] = ()  # each with its id
    unread: str | None = None  # why it may hold a tool call beside those
