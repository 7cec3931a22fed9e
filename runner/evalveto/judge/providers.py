"""Each provider's address, request and reply."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import quote as url_quote
from urllib.parse import urlencode, urlsplit, urlunsplit

from evalveto.core.errors import Incomplete
from evalveto.core.rules import ENVIRONMENT
from evalveto.core.values import lookup
from evalveto.core.wording import quote
from evalveto.formats.app import is_web_address
from evalveto.formats.judge import Judge
from evalveto.judge.question import Prompt
from evalveto.judge.verdict import NoVerdict

_ROOM = 4096  # tokens; a reasoning model's thoughts count against it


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
    defaults: Mapping[str, Any] = {"temperature": 0, "seed": 0, "max_completion_tokens": _ROOM}
    format_field = "response_format"

    def __init__(self, judge: Judge) -> None:
        self.judge = judge

    def endpoint(self, variables: Mapping[str, str]) -> Endpoint:
        """Raises Incomplete for what the environment lacks."""
        judge = self.judge
        base = judge.base_url or variables.get(self.address_variable, "").strip() or self.address
        if not is_web_address(base):
            raise Incomplete(ENVIRONMENT, f"the judge needs `base_url`, or a URL in `{self.address_variable}`")
        names = (judge.api_key_env,) if judge.api_key_env else self.key_variables
        name = next((name for name in names if variables.get(name, "").strip()), names[-1])
        key = variables.get(name, "").strip()
        if not key and (judge.api_key_env or not self.address or base.startswith(self.address)):
            raise Incomplete(ENVIRONMENT, f"the judge needs `{name}`, which is not set or is empty")
        if not (key.isascii() and key.isprintable()):
            raise Incomplete(ENVIRONMENT, f"the judge's key in `{name}` has a character that no key has")
        headers = {header: value for header, value in self._headers(name, key).items() if value}
        return Endpoint(self._url(base, variables), headers, key)

    def _url(self, base: str, variables: Mapping[str, str]) -> str:
        return _joined(base, "chat/completions")

    def _headers(self, variable: str, key: str) -> dict[str, str]:
        return {"Authorization": key and f"Bearer {key}"}

    def parameters(self) -> dict[str, Any]:
        """The fields that are the same in every request."""
        fields = {**self.defaults, **self.judge.params}
        if "max_tokens" in fields:
            fields.pop("max_completion_tokens", None)
        return {name: value for name, value in fields.items() if value is not None}

    def messages(self, prompt: Prompt) -> dict[str, Any]:
        return {"messages": [{"role": "system", "content": prompt.system}, {"role": "user", "content": prompt.user}]}

    def output_format(self, schema: dict[str, Any]) -> dict[str, Any]:
        return {"type": "json_schema", "json_schema": {"name": "verdict", "strict": True, "schema": schema}}

    def text_of(self, reply: Any) -> str:
        """Raises NoVerdict for a refusal or a reply that was cut off, whatever its text holds."""
        if isinstance(refusal := lookup(reply, "choices[0].message.refusal"), str) and refusal:
            raise NoVerdict(f"the judge refused: {quote(refusal)}")
        _check_ending(lookup(reply, "choices[0].finish_reason"))
        content = lookup(reply, "choices[0].message.content")
        return content if isinstance(content, str) and content else _text_blocks(content, reply)


class Azure(OpenAI):
    address_variable, address = "AZURE_OPENAI_ENDPOINT", ""
    key_variables = ("AZURE_OPENAI_AD_TOKEN", "AZURE_OPENAI_API_KEY")

    def _url(self, base: str, variables: Mapping[str, str]) -> str:
        base = base.rstrip("/")
        version = self.judge.api_version or variables.get("OPENAI_API_VERSION")
        resource = base.removesuffix("/openai/v1").removesuffix("/openai")
        if base.endswith("/openai/v1") or not version:
            return _joined(resource, "openai/v1/chat/completions")
        path = f"openai/deployments/{url_quote(self.judge.model or '', safe='')}/chat/completions"
        return _joined(resource, path, **{"api-version": version})

    def _headers(self, variable: str, key: str) -> dict[str, str]:
        return super()._headers(variable, key) if variable.endswith("AD_TOKEN") else {"api-key": key}


class Anthropic(OpenAI):
    address_variable, address = "ANTHROPIC_BASE_URL", "https://api.anthropic.com"
    key_variables = ("ANTHROPIC_API_KEY",)
    defaults = {"temperature": 0, "max_tokens": _ROOM}
    format_field = "output_config"

    def _url(self, base: str, variables: Mapping[str, str]) -> str:
        return _joined(base.rstrip("/").removesuffix("/v1"), "v1/messages")

    def _headers(self, variable: str, key: str) -> dict[str, str]:
        return {"x-api-key": key, "anthropic-version": "2023-06-01"}

    def messages(self, prompt: Prompt) -> dict[str, Any]:
        return {"system": prompt.system, "messages": [{"role": "user", "content": prompt.user}]}

    def output_format(self, schema: dict[str, Any]) -> dict[str, Any]:
        return {"format": {"type": "json_schema", "schema": schema}}

    def text_of(self, reply: Any) -> str:
        _check_ending(lookup(reply, "stop_reason"))
        return _text_blocks(lookup(reply, "content"), reply)


def _check_ending(ending: Any) -> None:
    if ending in ("length", "max_tokens", "model_context_window_exceeded"):
        raise NoVerdict(f"the judge's reply was cut off ({ending}); raise its token limit in `judge.params`")
    if ending in ("refusal", "content_filter"):
        raise NoVerdict(f"the judge refused ({ending})")
    if ending in ("tool_calls", "function_call", "tool_use", "pause_turn", "error"):
        raise NoVerdict(f"the judge's reply is unfinished ({ending})")


def _text_blocks(content: Any, reply: Any) -> str:
    blocks = [block for block in content if lookup(block, "type") == "text"] if isinstance(content, list) else []
    if text := "".join(block["text"] for block in blocks if isinstance(block.get("text"), str)):
        return text
    raise NoVerdict(f"the judge's reply has no text: {quote(reply)}")


PROVIDERS: dict[str, type[OpenAI]] = {"openai": OpenAI, "azure": Azure, "anthropic": Anthropic}
