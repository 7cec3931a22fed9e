"""Setting a repository up. Nothing is written until all of it is ready, and nothing is overwritten."""

import os
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from evalveto.cli.init.app import Probe
from evalveto.cli.init.callees import Callees
from evalveto.cli.init.draft import Draft
from evalveto.cli.init.entry_points import service_for
from evalveto.cli.init.judge import judge_model
from evalveto.cli.init.needs import PROVIDER_KEYS, env_file, model_keys, unmet_needs
from evalveto.cli.init.source import module_name, read_source
from evalveto.cli.init.starters import Starters
from evalveto.cli.init.table import Examples
from evalveto.cli.init.texts import EDITOR_FOLDER, config_text, workflow_texts
from evalveto.cli.init.tools import Write, patch_name, sample_result, unpatched_writes
from evalveto.cli.schemas import schema_files
from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import display_path, save
from evalveto.core.values import as_text, parse_json
from evalveto.core.wording import first_few_names
from evalveto.formats.app import NODE_SUFFIXES
from evalveto.redact.redactor import Redactor
from evalveto.suite.load import DEFAULT_SUITE
from evalveto.workspace.git.command import git
from evalveto.workspace.process import Supervisor

_MOST_TRIED = 50
_JUDGED = "The app's model also judges each changed answer beside the older one, which takes two calls."
_NOT_JUDGED = (
    "No check sees whether prose got worse. For that, have 15 cases or more, and put this in the config with your"
    " model's name: `judge: {provider: openai, model: MODEL, pairwise: true}`."
)


@dataclass
class InitOptions:
    config: Path
    app: dict[str, Any]
    inputs: list[Any]
    examples: Examples | None
    call: bool
    interpreter: str | None
    action: str
    results: dict[str, Any]  # of patched functions, where the user gave them
    real_tools: bool  # those that look like writes may run
    publishes_answers: bool = False


class Written(NamedTuple):
    files: list[Path]
    notes: list[str]
    warnings: tuple[Problem, ...] = ()


class AppChoice(NamedTuple):
    """How the user named the app."""

    function: str | None = None
    command: str | None = None
    url: str | None = None
    start: str | None = None
    body: str | None = None
    prompt: str | None = None
    provider: str | None = None
    model: str | None = None


def _function(named: str) -> tuple[str, str]:
    """Its kind, and how the config names it."""
    where, _, name = named.rpartition(":")
    if where.endswith(NODE_SUFFIXES):
        return "node", f"{os.path.relpath(where)}:{name}"
    module = module_name(Path(where), Path.cwd()) if where.endswith(".py") else where
    if not re.fullmatch(r"\w[\w.-]*", module) or not re.fullmatch(r"[\w.]+(\(\))?", name):
        forms = "module:function, such as app.router:route, or file.ts:function, such as src/triage.ts:triage"
        raise SuiteError(f"`{named}` must read {forms}")
    return "python", f"{module}:{name}"


def app_section(choice: AppChoice, patches: dict[str, str]) -> dict[str, Any]:
    """Its paths count from the current folder, which becomes `app.root`."""
    patched = {tool: _function(target)[1] for tool, target in patches.items()}
    return _entry_point(choice) | ({"patch": patched} if patched else {})


def _entry_point(choice: AppChoice) -> dict[str, Any]:
    function, command, url, start, body, prompt, provider, model = choice
    if prompt:
        return {"prompt": {"file": os.path.relpath(prompt), "provider": provider, "model": model}}
    if function:
        return dict([_function(function)])
    if Redactor(environ=os.environ).findings(" ".join(filter(None, choice))):
        raise SuiteError("that command, URL or body seems to hold a secret; have the app read it from the environment")
    if command:
        return {"command": _words(command)}
    return {
        "http": ({"start": _words(start)} if start else {}) | {"url": url} | ({"body": _template(body)} if body else {})
    }


def _template(body: str) -> Any:
    example = '{"question": "{input}"}'
    try:
        template = parse_json(body)
    except ValueError:
        template = body if body == "{input}" else None
    if template is None or "{input" not in body:
        raise SuiteError(f"the body must be JSON with {{input}} in a string, such as {example}")
    return template


def _words(command: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise SuiteError(f"the command can't be read: {error}") from None
    # A command that starts with `node` gets its Node and its packages.
    return ["node"] * any(word.endswith((".js", ".mjs", ".cjs")) for word in words[:1]) + words


def read_input(text: str) -> Any:
    try:
        return parse_json(text) if text.lstrip().startswith(("{", "[")) else text
    except ValueError:
        return text


def refuse_to_overwrite(*paths: Path) -> None:
    if taken := [path for path in paths if os.path.lexists(path)]:
        remedy = "it is already there, and init overwrites nothing; name another folder with --suite"
        raise SuiteError(*(Problem(remedy, display_path(path)) for path in taken))


def top_of(root: Path) -> Path:
    found = git(Supervisor(os.environ), root, "rev-parse", "--show-toplevel")
    return root if found.code else Path(found.text).resolve()


def set_up(options: InitOptions, announce: Callable[[str], None]) -> Written:
    """`announce` tells the user something before the app is called."""
    root, folder = Path.cwd().resolve(), options.config.parent.resolve()
    top = top_of(root)
    app: dict[str, Any] = options.app | env_file(options.app, root, top)
    source = {} if "prompt" in app else read_source(Probe(app, root, folder).files())
    if service := "python" in app and service_for(app["python"], source, root):
        if "patch" in app:
            raise SuiteError("a web app can't be patched; with --patch, name the agent or function behind its route")
        app = {"http": service} | {key: value for key, value in app.items() if key != "python"}
    callees = Callees(source, root)
    writes = {} if options.real_tools else unpatched_writes(callees, list(app.get("patch", {}).values()))
    keys = list(PROVIDER_KEYS[app["prompt"]["provider"]]) if "prompt" in app else model_keys(source, root)
    judge_for = partial(judge_model, app, source, keys)
    probe = Probe(app, root, folder, options.interpreter, judge_for) if options.call else None
    draft = _safe_draft(options, app, probe, callees, writes, announce, f" at {service['url']}" if service else "")
    judge = {**probe.judge, "pairwise": draft.pairwise} if draft.pairwise and probe and probe.judge else None
    if draft.pairwise:
        draft.notes.append(_JUDGED if judge else _NOT_JUDGED)
    app |= {} if folder.parent == root else {"root": os.path.relpath(root, folder)}
    output = os.path.relpath(folder / "reports/latest.json", root)
    config = config_text(
        app,
        draft.case_files,
        draft.default_checks,
        draft.checks,
        draft.minimum,
        output,
        keys,
        judge,
        options.publishes_answers,
    )
    written = write(options.config, {options.config.name: config, **draft.files}, options.action, top, keys)
    return Written(written.files, [*draft.notes, *unmet_needs(app, root, top, keys), *written.notes])


def write(config: Path, suite: Mapping[str, str | bytes], action: str, top: Path, keys: list[str]) -> Written:
    """The suite's files, by path from the config's folder, and what goes with any suite."""
    folder = config.parent.resolve()
    needed = {folder / name: content for name, content in suite.items()}
    refuse_to_overwrite(*needed)
    extras = {folder / ".gitignore": "reports/\n"}
    extras |= {folder / EDITOR_FOLDER / name: text for name, text in schema_files(None).items() if "report" not in name}
    extras |= _workflow(action, top, folder / config.name, keys)
    kept = [path for path in extras if os.path.lexists(path)]
    files = needed | {path: content for path, content in extras.items() if path not in kept}
    for path, content in files.items():
        save(path, content)
    left = [f"{display_path(path)} was there, and is left as it is." for path in kept]
    return Written(list(files), left)


def _safe_draft(
    options: InitOptions,
    app: dict[str, Any],
    probe: Probe | None,
    callees: Callees,
    writes: dict[str, Write],
    announce: Callable[[str], None],
    request: str,
) -> Draft:
    """It adds patches to `app`. Where the app can't run with those inside a tool, the whole tool is patched."""
    given, can_patch = app.get("patch", {}), "python" in app or "node" in app
    if not probe:
        writes |= {tool: _whole(write) for tool, write in writes.items() if not write.is_sure}
    unsafe = {tool: write.target for tool, write in writes.items() if not (can_patch and write.targets)}
    guessed = _patches_for(writes, given) if can_patch else {}
    if patches := guessed | given:
        app["patch"] = patches
    if unknown := options.results.keys() - patches.keys():
        raise SuiteError(f"--returns names {first_few_names(sorted(unknown))}, which needs a --patch of that name")
    results = {tool: sample_result(target, callees.functions, callees.source) for tool, target in patches.items()}
    if unsafe and probe:
        raise SuiteError(f"the app was not called, and nothing was written: {_about_writes(unsafe, app)}")
    if probe:
        spared = f", except for the patched {first_few_names(patches)}" if patches else ""
        tools = "" if "prompt" in app else f", and its tools really run{spared}"
        announce(f"Calling the app{request}. Its model is asked{tools}.")
    tool_targets = {one.target for one in callees.functions if one.is_tool}
    scripts = {tool: {"result": value} for tool, value in (results | options.results).items()}
    try:
        draft = _draft(options, probe, scripts, [tool for tool, target in patches.items() if target in tool_targets])
    except SuiteError as error:
        blamed = {
            target for name, target in guessed.items() if re.search(rf"patch[. ]`?{re.escape(name)}\b", str(error))
        }
        others = {t: _whole(w) for t, w in writes.items() if w.target and blamed.intersection(w.inner)}
        if not others:
            raise
        app["patch"] = given
        return _safe_draft(options, app, probe, callees, writes | others, announce, request)
    stood_in = {*writes, *(one.name for one in callees.functions if one.target in patches.values())}
    if probe and "prompt" not in app and (real := [f"`{name}`" for name in probe.real_tools if name not in stood_in]):
        draft.notes.append(
            f"These tools ran for real, and will in every run: {', '.join(real)}. If one of them writes, put its "
            "function in `app.patch`."
        )
    if guessed:
        draft.notes.append(
            f"`app.patch` keeps {first_few_names(guessed)} from running, since a tool may write with that, and the "
            "cases script what it returns. To let it run, remove it there, or give init --real-tools."
        )
    for tool, write in writes.items():
        if not write.inner and tool not in unsafe:
            why = f"no patch is known to reach its {first_few_names(write.unreached)}" if write.unreached else ""
            draft.notes.append(
                f"The whole tool `{tool}` is patched, since {why or 'it calls nothing that writes'}. Its body goes "
                "untested, so a double write inside it would pass. Move the write into a function of its own, and "
                "patch that instead."
            )
    if unsafe:
        draft.notes.append(f"Before you run the suite: {_about_writes(unsafe, app)}.")
    return draft


def _whole(write: Write) -> Write:
    return Write(write.target, [], [target.rpartition(":")[2] for target in write.inner] or write.unreached)


def _patches_for(writes: dict[str, Write], given: dict[str, str]) -> dict[str, str]:
    """Each under its function's name, which gets a number where it is taken."""
    patches: dict[str, str] = {}
    for target in dict.fromkeys(target for write in writes.values() for target in write.targets):
        names = (patch_name(target) + f"_{number}" * (number > 1) for number in count(1))
        patches[next(name for name in names if name not in patches | given)] = target
    return patches


def _about_writes(writes: dict[str, str | None], app: dict[str, Any]) -> str:
    said = f"of its tools, {first_few_names(writes)} may write something, and would really run."
    if "python" in app or "node" in app:
        patches = (shlex.quote(f"{tool}={target or 'FILE:FUNCTION'}") for tool, target in writes.items())
        said += f" To keep that from happening, give init --patch {' --patch '.join(patches)}."
    else:
        said += " Only a function or an agent that --app names can be patched."
    return f"{said} If the app has a test backend, or no harm can come of it, give --real-tools"


def _draft(options: InitOptions, probe: Probe | None, scripts: dict[str, Any], whole: list[str]) -> Draft:
    if not options.examples:
        starters = Starters(options.inputs, scripts, whole, None if options.inputs else _only_field(options.app))
        return starters.tried(probe) if probe else starters.untried()
    options.examples.script(scripts)
    draft, cases = Draft(), options.examples.cases()
    rows = [row for row in range(0, len(cases), -(-len(cases) // _MOST_TRIED)) if not cases[row].turns]
    tried = [{"input": cases[row].input, "tools": msgspec.to_builtins(cases[row].tools)} for row in rows]
    draft.fit_to(seen := probe.ask(tried, 1) if probe else [])
    draft.add_examples(options.examples, dict(zip(rows, seen, strict=False)))
    return draft


def _only_field(app: dict[str, Any]) -> str | None:
    """Of a prompt that takes no bare text."""
    if "prompt" not in app:
        return None
    from evalveto.readers.prompt import PromptFile

    name = app["prompt"]["file"]
    fields = sorted(PromptFile(Path(name), name).variables - {"input", "history"})
    if len(fields) > 1:
        example = as_text(dict.fromkeys(fields, "..."))
        raise SuiteError(Problem(f"the prompt has several fields; give a typical input: --input '{example}'", name))
    return next(iter(fields), None)


def _workflow(action: str, top: Path, config: Path, keys: list[str]) -> dict[Path, str]:
    if not config.is_relative_to(top):
        return {}
    suite = config.relative_to(top)
    default = git(Supervisor(os.environ), top, "symbolic-ref", "--short", "refs/remotes/origin/HEAD")
    has_master = not git(Supervisor(os.environ), top, "rev-parse", "--verify", "-q", "refs/heads/master").code
    branch = ("master" if has_master else "main") if default.code else default.text.removeprefix("origin/")
    # Each suite gets its own file and job, since a required check goes by the job's name.
    name = "evals" if suite == DEFAULT_SUITE else "evals-" + re.sub(r"[^a-z0-9]+", "-", str(suite.parent).lower())
    name, named_suite = name.strip("-"), None if suite == DEFAULT_SUITE else str(suite)
    texts = workflow_texts(name, action, named_suite, branch, keys)
    return {top / ".github/workflows" / file: text for file, text in texts.items()}
