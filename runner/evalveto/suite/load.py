"""Reading a config and its cases, with all of their errors at once."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from evalveto.checks.inline import INLINE_KINDS
from evalveto.checks.registry import KINDS, kind_of, settings_type
from evalveto.core import limits
from evalveto.core.errors import Problem, SuiteError, nearest
from evalveto.core.files import display_path
from evalveto.core.patterns import user_pattern
from evalveto.formats.app import ONE_APP, App, with_variables
from evalveto.formats.case import Case
from evalveto.formats.config import CaseFile, Config, Generation
from evalveto.readers.cases import read_cases
from evalveto.readers.convert import Mistake, convert
from evalveto.readers.yaml_document import Document, read_yaml
from evalveto.suite.digests import note_files
from evalveto.suite.fixtures import attach_fixtures
from evalveto.suite.model import Suite, turn_cases
from evalveto.suite.validate.agents import scenario_problems
from evalveto.suite.validate.cases import case_problems, unread_expectations
from evalveto.suite.validate.config import app_faults, profile_faults, threshold_faults
from evalveto.suite.validate.judge import add_judged_checks
from evalveto.suite.validate.prompt import prompt_faults, template_problems

DEFAULT_SUITE = Path("evals/config.yaml")
T = TypeVar("T")


def config_path(given: Path) -> Path:
    path = given / "config.yaml" if given.is_dir() else given
    if not path.exists():
        raise SuiteError(
            Problem("there is no such file; name the config with --suite, or run `evalveto init`", str(path))
        )
    return path.parent.resolve() / path.name


def load_suite(given: Path, environ: Mapping[str, str], drafts: Mapping[Path, Path] = {}) -> Suite:
    """`drafts` has, for a case file, another to read in its place."""
    document = read_yaml(path := config_path(given))
    config, faults = convert(document.data, Config)
    problems = list(document.problems)
    if config is None:
        raise SuiteError(*problems, *(document.problem(*fault) for fault in faults))
    suite = Suite(path, config, environ)
    unreadable = _read_cases(suite, document, drafts)
    with_own_checks = _add_default_checks(suite)
    faults += app_faults(suite)
    faults += prompt_faults(suite)
    faults += _pattern_faults(config)
    faults += add_judged_checks(suite)
    faults += _build_checks(suite, problems)
    _drop_idle_defaults(suite, with_own_checks)
    if not unreadable:
        note_files(suite)
        problems += [*attach_fixtures(suite, document), *_prepare_checks(suite, document), *scenario_problems(suite)]
        problems += template_problems(suite)
        suite.warnings += unread_expectations(suite)
    if not suite.located and not unreadable:
        faults.append((("suite", "case_files"), "the suite has no cases; a gate without cases checks nothing"))
    elif not unreadable:  # with cases missing, these would complain of tags that do exist
        faults += [*threshold_faults(suite), *profile_faults(suite)]
    problems += sorted((document.problem(*fault) for fault in faults), key=lambda problem: problem.line or 0)
    problems += [*unreadable, *case_problems(suite)]
    if problems:
        error = SuiteError(*dict.fromkeys(problems))
        raise error if any(_pattern_faults(config)) else error.redacted(suite.redactor.text)
    return suite


def load_own_part(path: Path) -> tuple[App, Generation]:
    """What belongs to a commit and is not shared: its `app` section and its model parameters."""
    document = read_yaml(path)

    def section(name: str, kind: type[T]) -> T:
        value, faults = convert((document.data.get(name) if isinstance(document.data, dict) else None) or {}, kind)
        if value is None or faults:
            raise SuiteError(*(document.problem((name, *route), message) for route, message in faults))
        return value

    app = section("app", App)
    if len(app.kinds) != 1:
        raise SuiteError(document.problem(["app"], f"`app` needs {ONE_APP}"))
    return app, section("generation", Generation)


def _read_cases(suite: Suite, document: Document, drafts: Mapping[Path, Path]) -> list[Problem]:
    problems: list[Problem] = []
    made_ids: Counter[str] = Counter()
    for position, entry in enumerate(suite.config.suite.case_files):
        entry = CaseFile(entry) if isinstance(entry, str) else entry
        if not (file := suite.folder / with_variables(entry.path, suite.environ)).is_file():
            beside = (other.name for other in file.parent.glob("*"))
            message = f"there is no case file {entry.path} beside the config{nearest(file.name, beside)}"
            problems.append(document.problem(("suite", "case_files", position), message))
            continue
        file = drafts.get(file, file)
        located, found = read_cases(file, entry, made_ids, key_of=partial(_add_inline, suite, entry.closed))
        problems += found
        if not located and not found:
            problems.append(
                Problem("this file has no cases; add some, or take it out of suite.case_files", display_path(file))
            )
        if entry.closed:
            suite.closed_files.add(file)
        suite.located += located
        if len(suite.located) > limits.CASES:
            raise SuiteError(
                Problem(f"the suite has more than the limit of {limits.CASES:,} cases", display_path(file))
            )
    return problems


def _add_default_checks(suite: Suite) -> list[Case]:
    """To each case that names no check. Gives those of them that have inline ones, which keep their places."""
    defaults, with_own_checks = tuple(suite.config.suite.default_checks), []
    for case in suite.cases if defaults else ():
        if not case.checks:
            case.checks = defaults
        elif all(key in suite.inline for key in case.checks):
            case.checks += defaults
            with_own_checks.append(case)
    return with_own_checks


def _drop_idle_defaults(suite: Suite, cases: list[Case]) -> None:
    """A case with inline checks needs no `expected` for a default's sake. One that it has must still fit."""

    def is_idle(name: str, turn: Case) -> bool:
        if name in suite.inline or not (check := suite.checks.get(name)) or not check.lacks(turn):
            return False
        return turn.expected is None or bool(check.reads) or not check.reads_expected(turn)

    for case in cases:
        last = turn_cases(case)[-1]
        case.checks = tuple(name for name in case.checks if not is_idle(name, last))
    suite.forget_cases()


def _add_inline(suite: Suite, is_closed: bool, entry: dict[str, Any]) -> str:
    try:
        key = suite.inline.add(entry, suite.checks, suite.surroundings)
    except ValueError:
        if not is_closed:
            raise
        kind = next((f" `{kind}`" for kind in entry if kind in INLINE_KINDS), "")
        remedy = "to see why, run `evalveto validate` on your own machine without the file's `closed`"
        raise ValueError(f"the check{kind} of a closed case is not valid; {remedy}") from None
    config, rubric = suite.config, suite.inline.rubrics.get(key)
    if rubric and not config.judge:
        raise ValueError("a `rubric` needs a judge; add one to the config: `judge: {provider: openai, model: MODEL}`")
    if "chunks" in (rubric.sees if rubric else suite.checks[key].needs) and not config.has_chunks:
        raise ValueError(f"`{suite.inline.title(key)}` gets no chunks: set `retrieval.fixtures` or app.reply.chunks")
    if rubric:
        suite.judged_checks[key] = rubric
    return key


def _pattern_faults(config: Config) -> Iterator[Mistake]:
    for name, pattern in config.redaction.patterns.items():
        try:
            user_pattern(pattern, name)
        except ValueError as error:
            yield ("redaction", "patterns", name), str(error)


def _build_checks(suite: Suite, problems: list[Problem]) -> Iterator[Mistake]:
    entries = suite.config.checks
    used = suite.used_checks
    for position, name in enumerate(suite.config.suite.default_checks):
        if name not in suite.known_checks:
            yield ("suite", "default_checks", position), f"unknown check `{name}`{nearest(name, suite.known_checks)}"
    for name in dict.fromkeys([*entries, *(name for name in used if name in KINDS)]):
        if name in suite.checks:  # a rubric has defined it
            continue
        if suite.inline and re.fullmatch(r"\w+#\d+", name):
            yield ("checks", name), f"a name like `{name}` is that of a check written in a case; choose another"
        entry = entries.get(name) or {}
        if (kind := kind_of(name, entry)) is None:
            wanted = entry.get("type", name)
            remedy = nearest(wanted, KINDS) + (
                "" if "type" in entry else " (a check of your own needs `type` or `python`)"
            )
            yield ("checks", name, "type"), f"unknown check `{wanted}`{remedy}"
            continue
        settings, faults = convert({key: value for key, value in entry.items() if key != "type"}, settings_type(kind))
        yield from ((("checks", name, *route), f"check `{name}`: {message}") for route, message in faults)
        try:
            if settings is not None and not faults:
                suite.checks[name] = kind(settings, suite.surroundings)
        except ValueError as error:
            yield ("checks", name), f"check `{name}`: {error}"
        except SuiteError as error:
            problems += error.problems
        if name not in used:
            suite.warnings.append(suite.problem(f"no case uses the check `{name}`"))


def _prepare_checks(suite: Suite, document: Document) -> list[Problem]:
    problems: list[Problem] = []
    for name, check in suite.checks.items():
        try:
            for setting, message, is_warning in check.prepare(suite.cases_with(name)):
                if name in suite.inline:
                    first = next(suite.located_with(name))
                    cause = "it can't work as written" if first.file in suite.closed_files else message
                    problem = suite.problem(f"check `{suite.inline.title(name)}`: {cause}", first)
                else:
                    problem = document.problem(("checks", name, setting), f"check `{name}`: {message}")
                (suite.warnings if is_warning else problems).append(problem)
        except SuiteError as error:
            problems += error.problems
    return problems
