"""The config's `app` section: what is under test, and how to call it."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from evalveto.formats.declare import Affects, Loosens, Strict, about, remark
from evalveto.formats.placeholders import placeholder_faults

VARIABLE = r"\$\{(\w+)\}"
NODE_SUFFIXES = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
_NODE_PROGRAMS = ("node", "npm", "npx", "pnpm", "yarn", "tsx", "ts-node", "next")
Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Command = Annotated[list[str], Meta(min_length=1)]


def with_variables(text: str, variables: Mapping[str, str]) -> str:
    return re.sub(VARIABLE, lambda name: variables.get(name[1], "").strip(), text)


class SideUrls(Strict):
    candidate: Annotated[str, about("The URL of the version under test.")]
    baseline: Annotated[str, about("The URL of the version that it is compared with.")]


class Stream(Strict):
    """Where a streamed reply has its text, if it is in no common format."""

    text: Annotated[str | None, about("The path of the text in a frame. Default: the frame is the text.")] = None
    event: Annotated[str | None, about("Read only the frames that have this `type` or event name.")] = None
    end: Annotated[
        str | bool | None, about("The `type` or event name of the frame that must close the stream, or false for none.")
    ] = None


class Http(Strict):
    url: Annotated[
        str | SideUrls, about("Where to send a case. It holds `{port}` or `{side}`, or gives one URL for each side.")
    ]
    start: Annotated[
        Command | None, about("The command that starts the service in each checkout, on `{port}` or `$PORT`.")
    ] = None
    ready: Annotated[
        str | None, about("A path that answers 2xx once the service is up. Without it, an open port is enough.")
    ] = None
    method: Annotated[
        Literal["POST", "PUT", "GET"], about("The HTTP method. With `GET`, put `{input}` in the URL.")
    ] = "POST"
    headers: Annotated[
        dict[str, str],
        about("The headers, which may hold placeholders. `${NAME}` is read from the environment, as a secret."),
    ] = {}
    body: Annotated[
        Any, about("A JSON template with placeholders such as `{input}`. Default: what a command would read.")
    ] = None
    stream: Annotated[Stream | None, about("How to read a streamed reply that is in no common format.")] = None

    def url_for(self, side: str) -> str:
        if isinstance(self.url, str):
            return self.url.replace("{side}", side)
        return self.url.candidate if side == "candidate" else self.url.baseline

    @property
    def has_web_urls(self) -> bool:
        try:
            urls = [self.url_for(side) for side in ("candidate", "baseline")]
            return all(url.startswith("${") or urlsplit(url).scheme in ("http", "https") for url in urls)
        except ValueError:
            return False

    @property
    def variables(self) -> list[str]:
        """The environment's variables that its URLs and headers need."""
        texts = [self.url_for("candidate"), self.url_for("baseline"), *self.headers.values()]
        return [name for name in dict.fromkeys(re.findall(VARIABLE, " ".join(texts))) if name != "PORT"]


class EntryPoint(Strict):
    """Something to call. Exactly one is set."""

    python: Annotated[
        str | None, about("The Python code to call: `module:name`, or `file.py:name` for a file beside the config.")
    ] = None
    node: Annotated[
        str | None, about("The Node function to call: `file.ts:name`, for a file in `app.root` or beside the config.")
    ] = None
    command: Annotated[
        Command | None, about("A command that reads one JSON object on standard input and prints its answer.")
    ] = None
    http: Annotated[Http | None, about("A web service to call.")] = None

    @property
    def kinds(self) -> list[str]:
        return [kind for kind in TARGET_KINDS if getattr(self, kind) is not None]

    @property
    def words(self) -> list[str]:
        """Of the command that it runs."""
        return self.command or (self.http and self.http.start) or []

    @property
    def runs_on_node(self) -> bool:
        return bool(self.node) or any(word in _NODE_PROGRAMS or "node_modules/.bin/" in word for word in self.words[:1])

    def files(self, folder: Path, root: Path) -> list[Path]:
        """The paths that it may name, whether or not they exist. `folder` is the config's."""
        if self.python:
            where = self.python.rpartition(":")[0]
            return [folder / where if where.endswith(".py") else root / f"{where.replace('.', '/')}.py"]
        if self.node:
            return [base / self.node.rpartition(":")[0] for base in (folder, root)]
        return [root / word for word in self.words]

    def faults(self, folder: Path) -> Iterator[tuple[tuple[str, ...], str]]:
        """What is wrong with it, each with the keys that lead there."""
        if self.python is not None:
            where, _, function = self.python.rpartition(":")
            if not re.fullmatch(r"[\w.-]+|.+\.py", where) or not re.fullmatch(r"[\w.]+(\(\)(\.[\w.]+)?)?", function):
                yield (
                    ("python",),
                    "`python` must read module:function, or file.py:function for a file beside the config",
                )
            elif where.endswith(".py") and not (folder / where).is_file():
                remedy = "for a file in app.root write module:function"
                yield ("python",), f"there is no file {where} beside the config; {remedy}"
        if self.node is not None:
            where, _, function = self.node.rpartition(":")
            if not where.endswith(NODE_SUFFIXES) or not re.fullmatch(r"[\w$]+(\.[\w$]+)*", function):
                form = "file:function, such as src/triage.ts:triage, or src/triage.ts:default for the default export"
                yield ("node",), f"`node` must read {form}"
        if self.http and not self.http.has_web_urls:
            yield ("http", "url"), "the URL must start with http:// or https://, or with a ${VARIABLE}"
        if self.http:
            sent = {key: msgspec.to_builtins(getattr(self.http, key)) for key in ("url", "headers", "body")}
            yield from ((("http", *route), message) for route, message in placeholder_faults(sent))

    @property
    def identity(self) -> list[Any]:
        """What it calls. Stored digests hold this, so a further kind adds to it only where that kind is set."""
        others = {kind: getattr(self, kind) for kind in self.kinds if kind not in ("python", "command")}
        return [self.python, self.command, *msgspec.to_builtins(others).items()]


TARGET_KINDS = EntryPoint.__struct_fields__
ONE_TARGET = f"exactly one of {', '.join(TARGET_KINDS[:-1])} and {TARGET_KINDS[-1]}"
ONE_APP = ONE_TARGET.replace(" and ", ", ") + " and prompt"
Provider = Literal["openai", "anthropic", "azure"]


class Prompt(Strict):
    """An app with no code. Its file, model and parameters are under test, so each side uses its own."""

    file: Annotated[
        str,
        about("The prompt, relative to `app.root`: a Jinja template, or a list of messages.", loosens=Loosens.NEVER),
    ]
    provider: Annotated[
        Provider, about("The API to call. `openai` also serves for compatible servers.", loosens=Loosens.NEVER)
    ]
    model: Annotated[
        str | None, about("The model, or on Azure the deployment. Default: `generation.model`.", loosens=Loosens.NEVER)
    ] = None
    base_url: Annotated[
        str | None, about("The API's address. Default: the provider's usual variable, or else its own address.")
    ] = None
    api_version: Annotated[
        str | None, about("The version for Azure's deployment URLs. Without it, Azure's v1 API is used.")
    ] = None
    api_key_env: Annotated[
        str | None, remark("The variable that holds the key. Default: the provider's usual one.")
    ] = None
    params: Annotated[
        dict[str, Any], about("Further fields of the request, such as `response_format`.", loosens=Loosens.NEVER)
    ] = {}

    @property
    def parameters(self) -> dict[str, Any]:
        return ({"model": self.model} if self.model else {}) | self.params


class ReplyPaths(Strict):
    """Where each thing stands in a richer answer."""

    output: Annotated[str | None, about("The path of the answer itself.")] = None
    usage: Annotated[
        str | None, about("The path of the token counts: an SDK's usage object, a plain total, or a list of either.")
    ] = None
    model: Annotated[str | None, about("The path of the id of the model that answered.")] = None
    trace: Annotated[str | None, about("The path of an agent's messages, spans or events.")] = None
    chunks: Annotated[str | None, about("The path of the retrieved chunks.")] = None
    counters: Annotated[
        str | None, about("The path of an object of names and numbers, which thresholds can limit.")
    ] = None


class Patch(NamedTuple):
    """A function that never runs, and the scripted tool that stands in for it."""

    tool: str
    target: str  # written like an entry point
    kind: str  # of app, whose workers alone read it
    lent: bool  # it is from the candidate's config, so this side may not have the function


_PATCHABLE = ("python", "node")


class App(EntryPoint):
    prompt: Annotated[
        Prompt | None, about("A prompt that evalveto sends to a model itself, for an app that has no code.")
    ] = None
    root: Annotated[str, about("Each side's working directory and import root, relative to the config's folder.")] = (
        ".."
    )
    setup: Annotated[
        str | None, about("A shell command that installs the app, or `none`. Default: install from the app's manifest.")
    ] = None
    start_timeout_seconds: Annotated[Seconds, remark("How long importing or starting the app may take.")] = 60
    requires_env: Annotated[
        list[str],
        about(
            "Variables that the app needs. A run that lacks one is incomplete before any call.",
            loosens=Loosens.WHEN_REMOVED,
        ),
    ] = []
    env: Annotated[dict[str, str | int], about("Variables for the app. `{side}` and `${NAME}` are filled in.")] = {}
    env_file: Annotated[str | None, about("A .env file outside git that both sides get, relative to `app.root`.")] = (
        None
    )
    shared_files: Annotated[
        list[str], about("Files and folders outside git that both sides get, relative to `app.root`.")
    ] = []
    ignore: Annotated[
        list[str],
        about(
            "Globs of paths that can't affect the app. A pull request that changes only these needs no run.",
            Affects.VERDICT,
            Loosens.WHEN_ADDED,
        ),
    ] = []
    prompts: Annotated[list[str], remark("Prompt files whose digests go in the report, relative to `app.root`.")] = []
    reply: Annotated[
        ReplyPaths, about("Where the answer and other things stand in a reply that holds more than the answer.")
    ] = msgspec.field(default_factory=ReplyPaths)
    patch: Annotated[
        dict[str, str],
        about(
            "Maps a scripted tool's name to the function that it replaces, as `module:name` or `file.ts:name`.",
            loosens=Loosens.WHEN_REMOVED,
        ),
    ] = {}

    @property
    def kinds(self) -> list[str]:
        return super().kinds + ["prompt"] * bool(self.prompt)

    @property
    def prompt_files(self) -> list[str]:
        return [self.prompt.file, *self.prompts] if self.prompt else self.prompts

    def files(self, folder: Path, root: Path) -> list[Path]:
        return [root / self.prompt.file] if self.prompt else super().files(folder, root)

    def patches(self, lent: bool = False) -> list[Patch]:
        return [Patch(tool, target, self.kinds[0], lent) for tool, target in self.patch.items()]

    def patch_faults(self, folder: Path) -> Iterator[tuple[tuple[str, ...], str]]:
        if not self.patch or len(self.kinds) != 1:
            return
        if (kind := self.kinds[0]) not in _PATCHABLE:
            yield ("patch",), f"`patch` works only for a `python` or `node` app; a `{kind}` app's real tools would run"
            return
        first: dict[str, str] = {}
        for tool, target in self.patch.items():
            if not tool.strip():
                yield ("patch", tool), "a patch needs the name of its scripted tool"
            if first.setdefault(target, tool) != tool:
                yield ("patch", tool), f"`{first[target]}` already stands in for {target}"
            for _, message in EntryPoint(**{kind: target}).faults(folder):  # type: ignore[arg-type]
                yield ("patch", tool), message.replace(f"`{kind}` must", f"the patch `{tool}` must")

    @property
    def shared_packages(self) -> list[str]:
        """The entries of `shared_files` by which a Node app's sides use the packages that are installed already."""
        names = (name for name in self.shared_files if Path(name).name == "node_modules" and ".." not in name)
        return [name for name in names if self.runs_on_node and not Path(name).is_absolute()]

    @property
    def is_deployed(self) -> bool:
        """It already runs somewhere, and isn't started from a checkout."""
        return self.http is not None and not self.http.start


LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and url.isprintable()
    except ValueError:
        return False
