"""What must hold of `app.prompt`, and of any section that names a provider's model."""

import re
from collections.abc import Iterator
from pathlib import Path

from evalveto.core.errors import Problem, SuiteError, nearest
from evalveto.core.files import display_path
from evalveto.core.wording import first_few, pluralize, unmarked
from evalveto.formats.app import Prompt, is_web_address
from evalveto.formats.judge import Judge
from evalveto.readers.cases import Located
from evalveto.readers.convert import Mistake
from evalveto.suite.model import Suite, turn_cases

_SET_BY_THE_RUNNER = ("model", "messages", "system", "stream")
_MOST_TOLD = 10


def provider_faults(section: Judge | Prompt, *route: str) -> Iterator[Mistake]:
    name = ".".join(route)
    if section.base_url is not None and not is_web_address(section.base_url):
        yield (*route, "base_url"), f"`{name}.base_url` must be a URL that starts with http:// or https://"
    if section.api_key_env is not None and not re.fullmatch(r"[A-Za-z_]\w*", section.api_key_env):
        yield (*route, "api_key_env"), f"`{name}.api_key_env` is the name of a variable, not the key itself"
    for key in (key for key in _SET_BY_THE_RUNNER if key in section.params):
        yield (*route, "params", key), f"`{name}.params` can't set `{key}`; take it out"


def prompt_faults(suite: Suite) -> Iterator[Mistake]:
    if not (prompt := suite.config.app.prompt):
        return
    yield from provider_faults(prompt, "app", "prompt")
    file, shared = suite.root / prompt.file, suite.config.generation.model_parameters()
    if Path(prompt.file).is_absolute():
        yield ("app", "prompt", "file"), "give the prompt's path from app.root, so that each side has its own"
    elif not file.is_file():
        beside = [str(Path(prompt.file).parent / other.name) for other in file.parent.glob("*.*")]
        beside += [display_path(suite.folder / prompt.file)] * (suite.folder / prompt.file).is_file()
        yield ("app", "prompt", "file"), f"there is no file {prompt.file} in app.root{nearest(prompt.file, beside)}"
    if not (prompt.model or shared.get("model")):
        yield ("app", "prompt"), "`app.prompt` needs a `model`"
    for key in (key for key, value in prompt.parameters.items() if shared.get(key, value) != value):
        yield ("app", "prompt"), f"`app.prompt` and `generation` each give another `{key}`; keep one"
    for key in (key for key in _SET_BY_THE_RUNNER[1:] if key in shared):
        yield ("generation", "params", key), f"with `app.prompt`, `generation.params` can't set `{key}`; take it out"


def template_problems(suite: Suite) -> Iterator[Problem]:
    """Fills the prompt in for each case, so that a missing field is found before anything is paid for."""
    if not (prompt := suite.config.app.prompt) or not (file := suite.root / prompt.file).is_file():
        return
    from evalveto.readers.prompt import MissingField, PromptFile

    try:
        template = PromptFile(file, display_path(file))
    except SuiteError as error:
        yield from error.problems
        return
    failed: list[tuple[Located, str]] = []
    uses_input = "input" in template.variables
    for located in suite.located:
        fixture = suite.frozen.fixtures.get(located.case.id) if suite.frozen else None
        frozen = fixture.as_chunks() if fixture else []
        chunks = [{"id": chunk.id, "text": chunk.text} for chunk in frozen] if suite.frozen else None
        history: list[dict[str, object]] = []
        for turn in turn_cases(located.case) if fixture or not suite.frozen else ():
            fields = list(turn.input) if isinstance(turn.input, dict) else []
            uses_input = uses_input or not template.variables.isdisjoint(fields)
            try:
                template.fill(turn.input, history[-2:], chunks)
            except ValueError as error:
                has = f"its fields are {first_few(fields)}" if fields else "it has no fields, and is `{{ input }}`"
                if isinstance(error, MissingField) and error.is_inner:
                    beside = f"the fields {first_few(error.beside)}" if error.beside else "no fields"
                    has = f"the value that should hold it has {beside}"
                closed = located.file in suite.closed_files
                failed.append((located, "its input doesn't fit the prompt" if closed else f"{error}; {has}"))
                break
            history += [{"role": "user", "content": turn.input}, {"role": "assistant", "content": "An answer."}]
    yield from (suite.problem(unmarked(message), located) for located, message in failed[:_MOST_TOLD])
    if len(failed) > _MOST_TOLD:
        yield Problem(f"{pluralize(len(failed) - _MOST_TOLD, 'more case')} can't fill it in", display_path(file))
    if not (failed or uses_input) and (not template.variables or not suite.frozen):
        remedy = "write `{{ input }}` for text, or `{{ NAME }}` for a field, in double braces"
        yield Problem(f"the prompt uses nothing of a case's input; {remedy}", display_path(file))
