"""Telling a request to a model from all others, and taking it apart."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec

from evalveto.core import limits
from evalveto.core.values import as_text, check_nesting, digest
from evalveto.traces.model.records import Api, ModelRequest, Part, State

# The taps search a URL's path for this, so it must mean the same in JavaScript.
PATHS = (
    r"(?:/(completions|responses|messages|embeddings|embed|api/chat|api/generate)"
    r"|/model/.+/(converse|invoke)(?:-stream|-with-response-stream)?"
    r"|(?::|%3[Aa])((?:g|streamG)enerateContent|embedContent|batchEmbedContents|(?:r|streamR)awPredict|predict))/?$"
)
MODEL_IN_PATH = r"/model/(.+)/[^/]+/?$|/(?:models|tunedModels|endpoints)/([^/]+):\w+/?$|/deployments/([^/]+)/"

Body = dict[str, Any]

# The fields that only label a request, where they aren't OpenAI's.
_LABELS: dict[Api, tuple[str, ...]] = {
    "anthropic": ("metadata",),
    "gemini": ("labels",),
    "converse": ("requestMetadata",),
    "invoke": (),
}
_OPENAI_LABELS = ("user", "safety_identifier", "prompt_cache_key", "metadata")
_WRITES = ("conversation", "background")
_READS = {
    *("previous_response_id", "thread", "container", "mcp_servers", "cachedContent", "cached_content"),
    *("promptVariables", "guardrailConfig", "web_search_options", "search_parameters", "data_sources", "plugins"),
    "preset",
}
# Models that search the web by themselves, and names of a stored prompt or of stored settings.
_MODEL_THAT_READS = r"-search-|sonar|compound|:online|@preset/|:prompt/"
# The types of tools that the app runs, or that read only the request.
_APPS_OWN_TOOL = (
    r"function|custom|namespace|(local_)?shell|apply_patch|(computer|browser|bash|text_editor|memory|tool_search).*"
)
# A file, an item or a container that the provider has, or fetches.
_REFERENCE = re.compile(
    rb'"(?:(?:file_id|file_url|file_uri|fileUri)": ?"|s3Location":|type": ?"(?:item_reference|url|container_\w+)"'
    rb'|image_url": ?(?:\{[^{}]{0,30}?"url": ?)?"http)'
)


def decode(text: bytes | str) -> Any:
    """Raises ValueError for what isn't JSON, or is nested too deeply to walk."""
    try:
        value = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    if len(text) > 2 * limits.NESTING:
        data = text.encode() if isinstance(text, str) else text
        if data.count(b"{") + data.count(b"[") > limits.NESTING:
            check_nesting(value)
    return value


@lru_cache(maxsize=256)
def _endpoint(url: str) -> tuple[str | None, str | None]:
    """The operation that the path names, and the model."""
    path = urlsplit(url).path
    if not (found := re.search(PATHS, path)):
        return None, None
    named = re.search(MODEL_IN_PATH, unquote(path))
    return found[found.lastindex or 0].removeprefix("stream").lower(), named[named.lastindex or 0] if named else None


def _is_conversation(messages: Any) -> bool:
    return isinstance(messages, list) and all(isinstance(message, dict) and "role" in message for message in messages)


def _api(operation: str, model: str | None, body: Body) -> Api | None:
    chats = _is_conversation(body.get("messages"))
    match operation:
        case "completions" if chats:
            return "chat"
        case "responses" if (model and body.keys() & {"input", "previous_response_id"}) or _has_stored_prompt(body):
            return "responses"
        case _ if not model:
            return None
        case "completions" if "prompt" in body:
            return "completions"
        case "messages" if chats and "max_tokens" in body:
            return "anthropic"
        case "rawpredict" | "invoke" if chats and "anthropic_version" in body:
            return "anthropic"
        case "rawpredict" if chats:
            return "chat"
        case "generatecontent" if "contents" in body:
            return "gemini"
        case "converse" if body.keys() & {"messages", "promptVariables"}:
            return "converse"
        case "api/chat" if chats and "id" not in body:  # the AI SDK's web apps have this path, and name their chat
            return "ollama"
        case "api/generate" if "prompt" in body:
            return "ollama"
        case "embeddings" | "embed" | "embedcontent" | "batchembedcontents" if body.keys() & _INPUTS:
            return "embeddings"
        case "invoke" | "predict" if "embed" in model and body.keys() & _INPUTS:
            return "embeddings"
        case "invoke" if "inputText" in body or (
            re.search("[.:]", model) and body.keys() & _INPUTS
        ):  # VENDOR.NAME, ARN
            return "invoke"
    return None


def _has_stored_prompt(body: Body) -> bool:
    return isinstance(prompt := body.get("prompt"), dict) and str(prompt.get("id")).startswith("pmpt_")


def _is_accepted(request: ModelRequest, label: str) -> bool:
    """A label that the provider would refuse stays in the request, or a shared reply would hide the refusal."""
    value = request.body[label]
    if label in ("user", "safety_identifier", "prompt_cache_key"):
        return isinstance(value, str) and (label == "user" or len(value) <= 64)
    if not isinstance(value, dict) or len(value) > 16:
        return False
    if request.api == "anthropic" and value.keys() != {"user_id"}:
        return False
    if request.api == "chat" and request.url.startswith("https://api.openai.com/") and not request.body.get("store"):
        return False
    return all(isinstance(text, str) and len(text) <= 512 for text in value.values())


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _tools(value: Any) -> Iterator[Any]:
    for tool in _listed(value):
        match tool:
            case {"functionDeclarations": list(declared)} | {"function_declarations": list(declared)}:
                yield from declared
                yield from ({key: item} for key, item in tool.items() if item is not declared)
            case _:
                yield tool


def _is_hosted(tool: Any) -> bool:
    if not isinstance(tool, dict):
        return False
    if tool.get("type"):
        return not re.fullmatch(_APPS_OWN_TOOL, str(tool["type"]))
    return not tool.keys() & {"name", "function", "toolSpec", "cachePoint", "computerUse"}


def _state(model: str | None, body: Body, raw: bytes) -> State:
    if any(map(body.get, _WRITES)):
        return "writes"
    config = body.get("toolConfig")
    tools = body.get("tools") or (config.get("tools") if isinstance(config, dict) else None)
    reads = (
        any(body[name] not in (None, []) for name in _READS.intersection(body))
        or _has_stored_prompt(body)
        or (tools and any(map(_is_hosted, _tools(tools))))
        or re.search(_MODEL_THAT_READS, model or "")
        or _REFERENCE.search(raw)
    )
    return "reads" if reads else "none"


def read_request(url: str, body: bytes) -> ModelRequest | None:
    """None unless both the path and the body are those of a request to a model."""
    try:
        operation, model = _endpoint(url)
        fields = decode(body) if operation else None
    except ValueError:
        return None
    if not operation or not isinstance(fields, dict):
        return None
    if model == "count-tokens":  # Vertex's path for that
        return None
    if isinstance(named := fields.get("model"), str) and named:
        model = named
    if not (api := _api(operation, model, fields)):
        return None
    request = ModelRequest(api, url, model, fields, _state(model, fields, body))
    for label in _LABELS.get(api, _OPENAI_LABELS):
        if label in fields and _is_accepted(request, label):
            del fields[label]
    return request


_SYSTEM = ("system", "instructions", "systemInstruction", "system_instruction", "preamble")
_INPUTS = {
    *("messages", "message", "input", "contents", "content", "prompt", "texts", "images"),
    *("inputText", "inputImage", "requests", "instances"),
}
_GROUPS = ("generationConfig", "generation_config", "inferenceConfig", "textGenerationConfig", "toolConfig", "options")
_RESULT = r"tool_?[rR]esult|function_?[rR]esponse|_output"
_CALL = r"tool_?[uU]se|function_?[cC]all|_calls?\b"
_MEDIA_KEYS = ("data", "bytes", "file_data", "images", "inputImage")


def parts(request: ModelRequest) -> list[Part]:
    """Whatever differs between two bodies shows in one of them."""
    body = _without_media(dict(sorted(request.body.items())))
    layout = digest(msgspec.json.encode(_layout(body)))[:12]
    found = [Part("model", "model", request.model)] if request.model else []
    for name, value in body.items():
        if name != "model" or value != request.model:
            found += _field(name, value, request.api)
    return [*found, Part("layout", "layout", layout)]


def _field(name: str, value: Any, api: Api) -> Iterator[Part]:
    if name in _GROUPS and isinstance(value, dict):
        for inner in value.items():
            yield from _field(*inner, api)
    elif name in ("tools", "functions") and value:
        yield from map(_tool, _tools(value))
    elif name in _SYSTEM:
        yield from _message(value, "system")
    elif name in _INPUTS and not (name == "prompt" and isinstance(value, dict)):
        for message in _listed(value):
            yield from _message(message, "embedding" if api == "embeddings" else "user")
    else:
        yield Part("setting", name, as_text(value))


def _tool(tool: Any) -> Part:
    """Its description stands first, as it was written."""
    if not isinstance(tool, dict):
        return Part("tool", "tool", as_text(tool))
    inner = next((tool[key] for key in ("function", "custom", "toolSpec") if isinstance(tool.get(key), dict)), tool)
    name = inner.get("name") or tool.get("server_label") or tool.get("type") or " ".join(tool)
    description = inner.pop("description") + "\n" if isinstance(inner.get("description"), str) else ""
    return Part("tool", f"tool {as_text(name)}", description + as_text(tool))


def _message(message: Any, role: str) -> Iterator[Part]:
    blocks, aside = _listed(message), None
    if isinstance(message, dict) and ("role" in message or "parts" in message):
        role = role if role == "system" else as_text(message.get("role") or role)
        said = [
            block for key in ("content", "parts") if message.get(key) is not None for block in _listed(message[key])
        ]
        rest = {key: value for key, value in message.items() if key not in ("role", "type", "content", "parts")}
        blocks, aside = [*said, rest] if rest else said, rest if said else None
    for block in blocks:
        is_aside = block is aside and aside is not None
        if isinstance(block, dict) and isinstance(block.get("text"), str):
            yield _said(role, block["text"])
            block = {key: value for key, value in block.items() if key not in ("type", "text")}
            is_aside = True
            if all(value in (None, []) for value in block.values()):
                continue
        signs = f"{block.get('type')} {' '.join(key for key in block if block[key])}" if isinstance(block, dict) else ""
        if re.search(_CALL, signs) and not re.search(_RESULT, signs):
            yield Part("message", "tool call", as_text(block))
        else:
            yield _said("tool" if re.search(_RESULT, signs) else role, as_text(block))._replace(is_aside=is_aside)


def _said(role: str, text: str) -> Part:
    if role in ("system", "developer"):
        return Part("system", "system prompt", text)
    places = {
        "tool": "tool result",
        "function": "tool result",
        "model": "assistant message",
        "embedding": "embedded text",
    }
    return Part("message", places.get(role, f"{role} message"), text)


def _without_media(value: Any, key: str = "", kind: Any = None) -> Any:
    """A copy, with each image or file as its kind, size and digest."""
    if isinstance(value, dict):
        kind = next((value[name] for name in ("media_type", "mimeType", "mime_type", "format") if name in value), kind)
        return {name: _without_media(item, name, kind) for name, item in value.items()}
    if isinstance(value, list):
        return [_without_media(item, key, kind) for item in value]
    if isinstance(value, str) and (key in _MEDIA_KEYS or value.startswith("data:")):
        found = re.fullmatch(r"(?:data:([\w/.+-]*)[^,]{0,200};base64,)?([\w+/-]{16,}+)=*", value, re.ASCII)
        if found and (found[1] or kind or len(value) >= 64):  # else it is more likely an id
            kind = found[1] or (kind if isinstance(kind, str) else "file")
            return f"<{kind}, {len(found[2]) * 3 // 4} bytes, {digest(value.encode())[:12]}>"
    return value


def _layout(value: Any, key: str = "") -> Any:
    """Without the texts, in which `model_calls.ignore` may leave differences."""
    if isinstance(value, dict):
        return {name: _layout(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_layout(item) for item in value]
    return "" if isinstance(value, str) and key not in ("type", "role") else value
