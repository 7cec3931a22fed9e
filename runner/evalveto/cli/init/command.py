"""`evalveto init`: its options, and what it prints."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

import click

from evalveto.cli.init import setup
from evalveto.cli.init.entry_points import likely_entry_points
from evalveto.cli.init.table import Examples
from evalveto.cli.init.texts import ACTION
from evalveto.cli.options import python_option, suite_option
from evalveto.cli.output import complain, say
from evalveto.cli.validate import findings
from evalveto.core.files import display_path
from evalveto.core.values import parse_json
from evalveto.formats.app import Provider
from evalveto.present.escape import one_line
from evalveto.present.terminal import marked
from evalveto.redact.redactor import short_text
from evalveto.run.record.folder import is_under_ci
from evalveto.suite.load import DEFAULT_SUITE
from evalveto.workspace.session import open_session

_MOST_SUGGESTED = 9


def _by_name(_: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs = dict(text.partition("=")[::2] for text in given)
    if len(pairs) < len(given) or not all(name and value for name, value in pairs.items()):
        raise click.BadParameter(f"it must read {option.metavar}, with each name once")
    return pairs


def _result(text: str) -> Any:
    with suppress(ValueError):
        return parse_json(text)
    return text


@click.command()
@suite_option
@click.option(
    "--app",
    "function",
    metavar="MODULE:NAME",
    help="The app is this function, agent, graph or FastAPI app. For Node, write FILE.ts:NAME.",
)
@click.option("--command", "program", metavar="COMMAND", help='The app reads {"input": ...} and prints its answer.')
@click.option("--url", metavar="URL", help="The app is an HTTP service, such as http://127.0.0.1:{port}/ask.")
@click.option("--start", metavar="COMMAND", help="With --url: starts the service on {port} or $PORT.")
@click.option("--body", metavar="JSON", help='With --url: what it takes, such as {"question": "{input}"}.')
@click.option("--prompt", metavar="FILE", help="The app is this prompt, a template such as `Answer: {{ question }}`.")
@click.option("--provider", type=click.Choice(get_args(Provider)), help="With --prompt: whose API to call.")
@click.option("--model", metavar="NAME", help="With --prompt: the model.")
@click.option(
    "--patch",
    "patches",
    multiple=True,
    callback=_by_name,
    metavar="NAME=MODULE:FUNCTION",
    help="This function never runs; the cases script it as the tool NAME. Repeatable.",
)
@click.option("--returns", multiple=True, callback=_by_name, metavar="NAME=JSON", help="What a patched function gives.")
@click.option("--real-tools", is_flag=True, help="Let tools that seem to write run, and patch none by itself.")
@click.option("--input", "inputs", multiple=True, metavar="TEXT", help="A typical input: text or JSON. Repeatable.")
@click.option(
    "--csv",
    "table",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Make the cases from this CSV, TSV or XLSX table of examples.",
)
@click.option("--input-column", metavar="NAME", help="With --csv: the inputs' column, where the guess is wrong.")
@click.option(
    "--promptfoo", type=click.Path(exists=True, path_type=Path), metavar="CONFIG", help="Convert this promptfoo config."
)
@click.option("--promptfoo-prompt", metavar="LABEL", help="With --promptfoo: the prompt to gate, by label or number.")
@click.option("--no-call", is_flag=True, help="Don't call the app; then no schema is inferred.")
@click.option(
    "--publish-answers/--no-publish-answers",
    default=None,
    help="Put whole answers, redacted, in reports and comments. Default: ask at a terminal, and else don't.",
)
@click.option("--action", default=ACTION, metavar="OWNER/REPO@REF", help="The action that the workflow uses.")
@python_option
def command(
    suite: Path,
    function: str | None,
    program: str | None,
    url: str | None,
    start: str | None,
    body: str | None,
    prompt: str | None,
    provider: str | None,
    model: str | None,
    patches: dict[str, str],
    returns: dict[str, str],
    real_tools: bool,
    inputs: tuple[str, ...],
    table: Path | None,
    input_column: str | None,
    promptfoo: Path | None,
    promptfoo_prompt: str | None,
    no_call: bool,
    publish_answers: bool | None,
    action: str,
    interpreter: str | None,
) -> int:
    """Write a first suite and its workflow for the app in this folder. Overwrites nothing.

    It calls the app on the starter inputs, or on up to 50 of your examples, to see what its answers are like.
    """
    if sum(map(bool, (function, program, url, prompt))) > 1 or ((start or body) and not url):
        raise click.UsageError("give one of --app, --command, --url and --prompt; --start and --body go with --url")
    if len({bool(prompt), bool(provider), bool(model)}) > 1:
        raise click.UsageError("--prompt, --provider and --model go together")
    if (inputs and table) or (input_column and not table):
        raise click.UsageError("give --input or --csv, not both; --input-column goes with --csv")
    if not re.fullmatch(r"[\w./@:-]+", action):
        raise click.UsageError("--action must read OWNER/REPO@REF")
    config = suite if suite.suffix in (".yaml", ".yml") else suite / DEFAULT_SUITE.name
    setup.refuse_to_overwrite(config)
    choice = setup.AppChoice(function, program, url, start, body, prompt, provider, model)
    if (promptfoo and any((*choice, inputs, table, patches, returns))) or (promptfoo_prompt and not promptfoo):
        raise click.UsageError("--promptfoo brings its own app and cases, and --promptfoo-prompt goes with it")
    if promptfoo:
        from evalveto.cli.init.promptfoo.suite import import_suite

        written = import_suite(promptfoo, config, promptfoo_prompt, action, _publishes(publish_answers))
        return _report(written, config, action)
    examples = Examples(table, input_column) if table else None
    app = setup.app_section(choice if any(choice) else _ask(), patches)
    given, results = list(map(setup.read_input, inputs)), {name: _result(text) for name, text in returns.items()}
    options = setup.InitOptions(
        config, app, given, examples, not no_call, interpreter, action, results, real_tools, _publishes(publish_answers)
    )
    return _report(setup.set_up(options, lambda text: say(one_line(text), err=True)), config, action)


def _report(written: setup.Written, config: Path, action: str) -> int:
    say(marked("passed", "Wrote"))
    say("\n".join(f"  {one_line(display_path(path))}" for path in written.files))
    complain(*written.warnings, level="warning")
    with open_session(config) as session:
        complain(*findings(session)[0], level="warning", redactor=session.redactor)
        owner = ["In the workflows, put the action's owner in place of OWNER."] * action.startswith("OWNER/")
        say("\n" + "\n".join(one_line(short_text(note, session.redactor, 1000)) for note in written.notes + owner))
    option = "" if config == DEFAULT_SUITE else f" --suite {one_line(str(config))}"
    say(f"\nNext: `evalveto run{option}`, then commit these files and open a pull request.")
    return 0


def _publishes(given: bool | None) -> bool:
    if given is not None or is_under_ci(os.environ) or not (sys.stdin.isatty() and sys.stdout.isatty()):
        return bool(given)
    say(
        "A pull request's comment can show the app's answers. Secrets and personal data that evalveto\n"
        "recognises are hidden, but names are not. Either way, you see the answers on your own machine."
    )
    return click.confirm("Show answers to everyone who can read the repository?", default=False)


def _ask() -> setup.AppChoice:
    likely = {str(n): entry for n, entry in enumerate(likely_entry_points(Path.cwd())[:_MOST_SUGGESTED], 1)}
    if likely:
        say("\n".join(["These look like entry points:", *(f"  {n}. {one_line(entry)}" for n, entry in likely.items())]))
    try:
        forms = "a number, " * bool(likely) + "module:function, file.ts:function, a command, or a URL"
        answer: str = click.prompt(f"The app's entry point ({forms})").strip()
        answer = likely.get(answer, answer)
        if answer.startswith(("http://", "https://")):
            start = click.prompt("The command that starts it") if "{side}" not in answer else None
            body = click.prompt("The JSON that it takes", '{"input": "{input}"}')
            return setup.AppChoice(url=answer, start=start, body=body)
    except click.Abort:
        example = one_line(likely.get("1", "module:function"))
        raise click.UsageError(f"name the app with --app {example}, --command or --url") from None
    is_a_function = answer in likely.values() or re.fullmatch(r"\S+:[\w.$]+(\(\))?", answer)
    return setup.AppChoice(function=answer) if is_a_function else setup.AppChoice(command=answer)
