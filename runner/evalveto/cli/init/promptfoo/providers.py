"""The config's providers: a model behind one of the usual APIs, the team's own code, or a web service."""

import json
import re
import shlex
from dataclasses import dataclass, field
from typing import Any

from evalveto.cli.init.promptfoo.adapters.runtime import as_text, each_text
from evalveto.cli.init.promptfoo.secrets import is_harmless, looks_secret, names_a_secret, withheld
from evalveto.cli.init.promptfoo.source import DATA_SUFFIXES, FILE, Place, Source, Unfit, code_in, is_file, listed
from evalveto.cli.init.promptfoo.templates import ENV, is_template

# Those with OpenAI's API: the address, and the variable for the key.
_COMPATIBLE = {
    "cerebras": ("https://api.cerebras.ai/v1", "CEREBRAS_API_KEY"),
    "deepseek": ("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    "fireworks": ("https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY"),
    "google": ("https://generativelanguage.googleapis.com/v1beta/openai", "GOOGLE_API_KEY"),
    "groq": ("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "litellm": ("http://localhost:4000", "LITELLM_API_KEY"),
    "mistral": ("https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "ollama": ("http://localhost:11434/v1", None),
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "perplexity": ("https://api.perplexity.ai", "PERPLEXITY_API_KEY"),
    "togetherai": ("https://api.together.xyz/v1", "TOGETHER_API_KEY"),
    "xai": ("https://api.x.ai/v1", "XAI_API_KEY"),
}
_MODEL = re.compile(
    rf"(openai|anthropic|azure|azureopenai|{'|'.join(_COMPATIBLE)}):(?:(chat|messages|responses|completion):)?"
    r"(?!(?:assistant|embeddings?|image|video|realtime|live|moderation|transcription|agents?|chatkit|foundry-agent):"
    r"|claude-(?:agent|code)|codex(?:-sdk|-app-server)?(?::|$))(.+)"
)
_USUAL_KEY = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY", "azure": "AZURE_OPENAI_API_KEY"}
_PARAMETERS = (
    {"temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens", "seed", "stop", "stop_sequences"}
    | {"frequency_penalty", "presence_penalty", "response_format", "reasoning_effort", "verbosity", "thinking"}
    | {"tools", "tool_choice", "functions", "function_call", "parallel_tool_calls", "service_tier", "user"}
)
_RENAMED = {"topP": "top_p"} | dict.fromkeys(("max_output_tokens", "maxOutputTokens", "num_predict"), "max_tokens")
_CONNECTION = {"apiKey", "apiKeyEnvar", "apiKeyRequired", "apiBaseUrl", "apiHost", "apiVersion", "headers"}
_TYPES: dict[str, Any] = dict.fromkeys(("url", "method", "apiBaseUrl", "apiHost", "apiKeyEnvar", "apiVersion"), str)
_TYPES |= {"headers": dict, "queryParams": dict, "transformResponse": str, "responseParser": str}
_REASONS = re.compile(r"(^|/)(o\d|gpt-[5-9])")
_TAKES_A_TEMPERATURE = re.compile(r"claude-(3|[a-z]+-4(-[0-6])?(-\d{8}|-latest)?$)")
_HTTP = {"url", "method", "headers", "body", "queryParams", "transformResponse", "responseParser", "maxRetries"}
NO_KEY = "LOCAL_MODEL_API_KEY"  # so that the key for OpenAI isn't sent to another server


@dataclass
class Provider:
    place: Place
    names: list[str]
    kind: str  # openai, anthropic, azure; python, node, exec, echo, http; or package, for promptfoo's own code
    target: dict[str, Any]  # what says where it is
    params: dict[str, Any] = field(default_factory=dict)  # what is under test
    transform: Any = None
    prompts: Any = None

    @property
    def is_model(self) -> bool:
        return self.kind in _USUAL_KEY

    @property
    def is_built_in(self) -> bool:
        """Whether evalveto's own client can ask it."""
        return self.is_model and "headers" not in self.target and "{{" not in json.dumps([self.target, self.params])

    @property
    def variables(self) -> list[str]:
        """Those that it needs from the environment."""
        texts: list[str] = []
        each_text([self.target, self.params], texts.append)
        names = [found[1] for text in texts for found in ENV.finditer(text) if found[2] is None]
        if self.is_model:
            names.append(self.target.get("api_key_env", _USUAL_KEY[self.kind]))
            names += ["AZURE_OPENAI_ENDPOINT"] * (self.kind == "azure" and "base_url" not in self.target)
        return names

    def for_adapter(self) -> dict[str, Any]:
        if not self.is_model:
            return {"kind": self.kind} | self.target
        key = f"{{{{ env.{self.target.get('api_key_env', _USUAL_KEY[self.kind])} }}}}"
        usual, path, headers = {
            "openai": (
                "{{ env.OPENAI_BASE_URL | default('https://api.openai.com/v1') }}",
                "/chat/completions",
                {"authorization": f"Bearer {key}"},
            ),
            "anthropic": (
                "{{ env.ANTHROPIC_BASE_URL | default('https://api.anthropic.com') }}",
                "/v1/messages",
                {"x-api-key": key, "anthropic-version": "2023-06-01"},
            ),
            "azure": ("{{ env.AZURE_OPENAI_ENDPOINT }}", "/openai/v1/chat/completions", {"api-key": key}),
        }[self.kind]
        if version := self.target.get("api_version"):
            path = f"/openai/deployments/{self.params['model']}/chat/completions?api-version={version}"
        return {
            "kind": "anthropic" if self.kind == "anthropic" else "openai",
            "url": self.target.get("base_url", usual).rstrip("/") + path,
            "headers": headers | {name.lower(): value for name, value in self.target.get("headers", {}).items()},
        }


def provider_entries(source: Source, written: Any, place: Place) -> list[tuple[dict[str, Any], Place]]:
    """Each as a mapping with an `id`, in whichever form it is written."""
    found = []
    for index, entry in enumerate(map(source.followed, listed(source.followed(written)))):
        here = source.at(written, index) if isinstance(written, list) else place
        if is_file(entry) and entry.endswith(DATA_SUFFIXES):
            if not (files := source.matches(entry)):
                raise here.error(f"{entry} names no file")
            source.note(
                here, f"the settings in {entry} are copied into the suite's config, so edit them there from now on"
            )
            found += [one for file in files for one in provider_entries(source, source.load(file), here)]
            continue
        if isinstance(entry, dict) and len(entry) == 1 and isinstance(inner := next(iter(entry.values())), dict):
            entry = source.placed({"label": inner.get("id")} | inner | {"id": next(iter(entry))}, here)
        entry = {"id": entry} if isinstance(entry, str) else entry
        if not isinstance(entry, dict) or not isinstance(entry.get("id"), str):
            raise here.error("a provider must be a name, or a mapping with an `id`")
        found.append((entry, here))
    return found


def read_provider(source: Source, entry: dict[str, Any], place: Place, more: dict[str, Any]) -> Provider:
    """`more` is the prompt's config. Raises Unfit."""
    source.note_keys(entry, {"id", "label", "config", "transform", "prompts"}, "the provider's key")
    name, written = entry["id"], source.mapping(entry, "config")
    source.require(entry, {"transform": str})
    if _MODEL.fullmatch(name) or name.startswith("http"):
        source.require(written, _TYPES)
    config = {key: _setting(source, source.at(written, key), key, value) for key, value in (written | more).items()}
    names = [str(entry[key]) for key in ("label", "id") if entry.get(key)]
    provider = Provider(place, names, "package", {"id": name}, config, entry.get("transform"), entry.get("prompts"))
    model = _MODEL.fullmatch(name)
    if (
        model
        and (model[2] != "completion" or model[1] == "ollama")
        and not {"mcp", "functionToolCallbacks"} & {*config}
    ):
        _as_model(source, provider, model[1], model[3], written)
        if model[2] == "responses" or model[1] in ("google", "ollama"):
            source.note(
                source.at(entry) if len(entry) > 1 else place,
                "this model is now asked through the chat completions API, so check its answers",
            )
    elif name.startswith("exec:"):
        if not is_harmless("name", name):
            raise Unfit("its command seems to hold a secret; have the program read it from the environment")
        try:
            provider.kind, provider.target = "exec", {"command": shlex.split(name.removeprefix("exec:"))}
        except ValueError as error:
            raise Unfit(f"its command can't be read: {error}") from None
    elif code := code_in(FILE + name.removeprefix(FILE).removeprefix("python:").replace(":default", "")):
        provider.kind, provider.target = code.language, {"file": code.file}
        provider.target |= {"function": code.function} if code.function else {}
        if not source.matches(code.file):
            source.note(place, f"there is no file {code.file}; the suite needs it to run")
        if config.pop("pythonExecutable", None):
            source.note(place, "not imported: `pythonExecutable`; the app's environment is used")
    elif name == "echo":
        provider.kind, provider.target = "echo", {}
    elif re.match(r"https?(://|$)", name) or ENV.match(name):
        url = config.get("url") or _setting(source, place, "url", name)
        if not (re.match(r"https?://", url) or is_template(url)):
            raise Unfit("it needs a `url` that starts with http:// or https://")
        config |= {"headers": {key: as_text(value) for key, value in (config.get("headers") or {}).items()}}
        if config.keys() <= _HTTP:
            config.pop("maxRetries", None)
            config |= {"transformResponse": config.pop("responseParser")} if "responseParser" in config else {}
            provider.kind, provider.target, provider.params = "http", config | {"url": url}, {}
        else:
            provider.target["id"], provider.params = "http", config | {"url": url}
    else:
        provider.target["id"] = withheld(source, place, "name", name)
    return provider


def _setting(source: Source, place: Place, key: str, value: Any, by_name: bool = False) -> Any:
    """With the content of its files, and without what may be secret."""
    if isinstance(value := source.followed(value) if key != "schema" else value, dict):
        if key in ("schema", "parameters", "input_schema"):
            return value
        by_name = by_name or key in ("headers", "env") or names_a_secret(key)
        return {name: _setting(source, source.at(value, name), name, inner, by_name) for name, inner in value.items()}
    if isinstance(value, list):
        return [_setting(source, place, key, inner, by_name) for inner in value]
    if is_file(value) and not code_in(value):
        source.note(place, f"{value} is copied into the suite's config, so edit it there from now on")
        return _setting(source, place, key, source.content(value), by_name)
    if type(value) is int and value > 999 and (by_name or names_a_secret(key.rpartition("_")[2])):
        return value if is_harmless(key, str(value), by_name) else withheld(source, place, key, str(value), by_name)
    if not isinstance(value, str) or code_in(value) or (key in _PARAMETERS and not looks_secret(value)):
        return value
    return withheld(source, place, key, value, by_name)


def _as_model(source: Source, provider: Provider, family: str, model: str, written: dict[str, Any]) -> None:
    config = provider.params
    provider.kind = "azure" if family.startswith("azure") else "anthropic" if family == "anthropic" else "openai"
    url, key = _COMPATIBLE.get(family, (None, None))
    if given := config.get("apiBaseUrl") or (config.get("apiHost") and f"https://{config['apiHost']}"):
        is_bare = family == "ollama" or (family == "openai" and not config.get("apiBaseUrl"))
        url = str(given).replace("https://https://", "https://").rstrip("/")
        url = url.removesuffix("/v1") + "/v1" if is_bare else url
    if named := ENV.fullmatch(str(config.get("apiKey"))):
        key = named[1]
    elif family == "ollama" or config.get("apiKeyRequired") is False:
        key = NO_KEY
    version = config.get("apiVersion") if provider.kind == "azure" else None
    key = config.get("apiKeyEnvar") or key or ("AZURE_API_KEY" if provider.kind == "azure" else None)
    target = {"base_url": url, "api_key_env": key, "api_version": version, "headers": config.get("headers")}
    provider.target = {name: value for name, value in target.items() if value}

    params: dict[str, Any] = {"model": model}
    if family in ("openai", "azure", "azureopenai", "openrouter") and not config.get("omitDefaults"):
        params |= {} if _REASONS.search(model) else {"temperature": 0, "max_tokens": 1024}
    elif family == "anthropic":
        params |= {"max_tokens": 2048 if "thinking" in config else 1024}
        is_free = _TAKES_A_TEMPERATURE.match(model) and not config.keys() & {"thinking", "top_p"}
        params |= {"temperature": 0} if is_free else {}
    nested = {
        name: config.pop(name) for name in ("generationConfig", "passthrough") if isinstance(config.get(name), dict)
    }
    for name, value in (config | nested.get("generationConfig", {})).items():
        if _RENAMED.get(name, name) in _PARAMETERS:
            params[_RENAMED.get(name, name)] = value
        elif name not in _CONNECTION | {"omitDefaults"} and (name, value) != ("showThinking", False):
            source.note(source.at(written, name), f"not imported: the provider's setting `{name}`")
    if family in ("openai", "azure", "azureopenai") and _REASONS.search(model):  # such a model refuses them
        params = {name: value for name, value in params.items() if name not in ("temperature", "max_tokens")}
    if isinstance(shape := params.get("response_format"), dict) and "schema" in shape:  # as the Responses API has it
        inner = {name: value for name, value in shape.items() if name != "type"}
        params["response_format"] = {"type": "json_schema", "json_schema": inner}
    provider.params = params | nested.get("passthrough", {})
