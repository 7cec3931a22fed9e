"""Each provider's address, request and reply, for the judge and for a prompt that is the app."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import quote as url_quote
from urllib.parse import urlencode, urlsplit, urlunsplit

from evalveto.call.faults import classify_error
from evalveto.call.web import HttpFailure
from evalveto.core.errors import Incomplete
from evalveto.core.rules import ENVIRONMENT
from evalveto.core.values import as_text, lookup, parse_json
from evalveto.formats.app import Prompt, is_web_address
from evalveto.formats.judge import Judge


class Endpoint(NamedTuple):
    url: str
    headers: dict[str, str]
    key: str


def _joined(base: str, path: str, **query: str) -> str:
    parts = urlsplit(base)
    asked = "&".join(filter(None, (parts.query, urlencode(query))))
    return urlunsplit(parts._replace(path=f"{parts.path.rstrip('/')}/{path}", query=asked))


class OpenAI:
    """Chat Completions, and the servers that copy it."""

    address_variable, address = "OPENAI_BASE_URL", "https://api.openai.com/v1"
    key_variables: tuple[str, ...] = ("OPENAI_API_KEY",)
    required: Mapping[str, Any] = {}  # fields that the API can't do without
    lacks: tuple[str, ...] = ()  # those of `generation` that it doesn't have
    format_field = "response_format"

    def __init__(self, section: Judge | Prompt, whose: str) -> None:
        self.section, self.whose = section, whose

    def endpoint(self, variables: Mapping[str, str], model: str) -> Endpoint:
        """Raises Incomplete for what the environment lacks."""
        section, whose = self.section, self.whose
        base = section.base_url or variables.get(self.address_variable, "").strip() or self.address
        if not is_web_address(base):
            raise Incomplete(ENVIRONMENT, f"{whose} needs `base_url`, or a URL in `{self.address_variable}`")
        names = (section.api_key_env,) if section.api_key_env else self.key_variables
        name = next((name for name in names if variables.get(name, "").strip()), names[-1])
        key = variables.get(name, "").strip()
        if not key and (section.api_key_env or not self.address or base.startswith(self.address)):
            raise Incomplete(ENVIRONMENT, f"{whose} needs `{name}`, which is not set or is empty")
        if not (key.isascii() and key.isprintable()):
            raise Incomplete(ENVIRONMENT, f"{whose}'s key in `{name}` has a character that no key has")
        headers = {header: value for header, value in self._headers(name, key).items() if value}
        return Endpoint(self._url(base, variables, model), headers, key)

    def _url(self, base: str, variables: Mapping[str, str], model: str) -> str:
        return _joined(base, "chat/completions")

    def _headers(self, variable: str, key: str) -> dict[str, str]:
        return {"Authorization": key and f"Bearer {key}"}

    def parameters(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The fields that are the same in every request."""
        fields = {**self.required, **given}
        if "max_tokens" in fields:
            fields.pop("max_completion_tokens", None)
        return {name: value for name, value in fields.items() if value is not None}

    def messages(self, messages: list[dict[str, Any]]) -> dict[str, Any]:
        return {"messages": messages}

    def output_format(self, schema: dict[str, Any]) -> dict[str, Any]:
        return {"type": "json_schema", "json_schema": {"name": "verdict", "strict": True, "schema": schema}}

    def text(self, reply: Any) -> str | None:
        """None where it is no reply of this API."""
        if not isinstance(message := lookup(reply, "choices[0].message"), dict):
            return None
        content = message.get("content")
        return content if isinstance(content, str) else _text_blocks(content)

    def refusal(self, reply: Any) -> str:
        return refusal if isinstance(refusal := lookup(reply, "choices[0].message.refusal"), str) else ""

    def ending(self, reply: Any) -> Any:
        return lookup(reply, "choices[0].finish_reason")


class Azure(OpenAI):
    address_variable, address = "AZURE_OPENAI_ENDPOINT", ""
    key_variables = ("AZURE_OPENAI_AD_TOKEN", "AZURE_OPENAI_API_KEY")

    def _url(self, base: str, variables: Mapping[str, str], model: str) -> str:
        base = base.rstrip("/")
        version = self.section.api_version or variables.get("OPENAI_API_VERSION")
        resource = base.removesuffix("/openai/v1").removesuffix("/openai")
        if base.endswith("/openai/v1") or not version:
            return _joined(resource, "openai/v1/chat/completions")
        path = f"openai/deployments/{url_quote(model, safe='')}/chat/completions"
        return _joined(resource, path, **{"api-version": version})

    def _headers(self, variable: str, key: str) -> dict[str, str]:
        return super()._headers(variable, key) if variable.endswith("AD_TOKEN") else {"api-key": key}


class Anthropic(OpenAI):
    address_variable, address = "ANTHROPIC_BASE_URL", "https://api.anthropic.com"
    key_variables = ("ANTHROPIC_API_KEY",)
    required, lacks = {"max_tokens": 4096}, ("seed",)
    format_field = "output_config"

    def _url(self, base: str, variables: Mapping[str, str], model: str) -> str:
        return _joined(base.rstrip("/").removesuffix("/v1"), "v1/messages")

    def _headers(self, variable: str, key: str) -> dict[str, str]:
        return {"x-api-key": key, "anthropic-version": "2023-06-01"}

    def messages(self, messages: list[dict[str, Any]]) -> dict[str, Any]:
        """Its instructions stand apart from the conversation."""
        said = [message for message in messages if message["role"] in ("user", "assistant")]
        rules = [message["content"] for message in messages if message["role"] not in ("user", "assistant")]
        blocks = [
            one for rule in rules for one in ([{"type": "text", "text": rule}] if isinstance(rule, str) else rule)
        ]
        return ({"system": rules[0] if len(rules) == 1 else blocks} if rules else {}) | {"messages": said}

    def output_format(self, schema: dict[str, Any]) -> dict[str, Any]:
        return {"format": {"type": "json_schema", "schema": schema}}

    def text(self, reply: Any) -> str | None:
        return _text_blocks(content) if isinstance(content := lookup(reply, "content"), list) else None

    def ending(self, reply: Any) -> Any:
        return lookup(reply, "stop_reason")


def _text_blocks(content: Any) -> str:
    blocks = [block for block in content if lookup(block, "type") == "text"] if isinstance(content, list) else []
    return "".join(block["text"] for block in blocks if isinstance(block.get("text"), str))


PROVIDERS: dict[str, type[OpenAI]] = {"openai": OpenAI, "azure": Azure, "anthropic": Anthropic}


def body_of(text: str) -> Any:
    try:
        value = parse_json(text)
    except ValueError:
        return text
    return value[0] if isinstance(value, list) and len(value) == 1 else value  # as Gemini sends an error


def without_error(text: str, headers: Mapping[str, str]) -> Any:
    """The reply's JSON. A gateway such as OpenRouter passes its provider's error on in a 200."""
    body = body_of(text)
    if not (error := lookup(body, "error", None) or lookup(body, "choices[0].error", None)):
        return body
    if type(status := lookup(error, "code")) is int and 400 <= status < 600:
        raise HttpFailure(status, headers, as_text({"error": error}))
    raise classify_error("the reply is an error", error)
