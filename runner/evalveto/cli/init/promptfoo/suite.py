"""The whole conversion: cases, the checks that they share, and the config."""

import json
import os
import re
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from evalveto.checks.inline import INLINE_KINDS, MAIN_SETTINGS
from evalveto.cli.init.needs import unmet_needs
from evalveto.cli.init.promptfoo.app import App
from evalveto.cli.init.promptfoo.assertions import Assertions
from evalveto.cli.init.promptfoo.output import Line, Output, as_yaml, slug, unused
from evalveto.cli.init.promptfoo.secrets import is_harmless
from evalveto.cli.init.promptfoo.source import Source
from evalveto.cli.init.promptfoo.templates import ENV
from evalveto.cli.init.promptfoo.tests import LEFT_OUT, Test, read_tests
from evalveto.cli.init.setup import Written, top_of, write
from evalveto.cli.init.texts import EDITOR_FOLDER
from evalveto.core.errors import Problem, SuiteError
from evalveto.core.wording import pluralize
from evalveto.formats.config import Generation
from evalveto.readers.convert import convert
from evalveto.readers.problems import FileProblems
from evalveto.readers.records import TABLE_SUFFIXES, each_record
from evalveto.suite.load import DEFAULT_SUITE

_KEYS = {"description", "providers", "targets", "prompts", "tests", "scenarios", "defaultTest", "env", "$schema"}
_KEYS |= {"evaluateOptions", "commandLineOptions", "assertionTemplates", "definitions"}
_RUN_OPTIONS = {"maxConcurrency": "concurrency", "repeat": "attempts_per_case", "timeoutMs": "timeout_seconds"}
_MOST_NAMED = 12  # each named check of code has a process of its own


class _Case(NamedTuple):
    test: Test
    checks: list[Any]
    lost: list[str]


def import_suite(path: Path, config: Path, prompt: str | None, action: str, publishes_answers: bool = False) -> Written:
    """`config` is the new one. None of the team's code runs."""
    root = Path.cwd().resolve()
    source, top = Source(path / "promptfooconfig.yaml" if path.is_dir() else path), top_of(root)
    if not source.folder.is_relative_to(top):
        raise source.top.error("it is outside the repository, where the baseline would lack its files; run init there")
    source.note_keys(source.config, _KEYS, "the key")
    with TemporaryDirectory() as scratch:
        output = Output(source, root, config.parent.resolve(), Path(scratch))
        app = App(source, output, prompt)
        tests = _some(source, app.own(read_tests(source)))
        app.build(tests)
        assertions = Assertions(source, output, lambda given: app.prompt.filled(source, given), app.is_parsed)
        cases, undecided = [], []
        for test in tests:
            case = _Case(test, *assertions.of(test, app.transforms(test)))
            if any(not entry.get("advisory") for entry in case.checks):
                cases.append(case)
            else:
                undecided.append(case)
                source.note(test.place, f"{LEFT_OUT}: no assertion of it decides anything; it is in undecided.yaml")
        _some(source, cases)
        comparisons = app.comparisons(tests, None if config == DEFAULT_SUITE else str(config))
        judge = app.judge(assertions.graders) if assertions.graders else {}
        checks, rubrics, defaults = _name_shared(cases, assertions.labels, output)
        ids: Counter[str] = Counter()
        suite = {"version": 1, "case_files": _case_files(output, cases, defaults, ids)}
        suite |= {"guarded_files": sorted(map(output.from_suite, output.guarded))} if output.guarded else {}
        if undecided:
            text = "# No check decides these. Give them some, and add this file to `suite.case_files`.\n"
            output.add("undecided", ".yaml", text + _cases_text(undecided, None, ids))
    env, withheld = _environment(source)
    app.required += withheld
    env |= app.environment()
    section = app.section | ({"env": env} if env else {}) | _env_file(source, root)
    section |= {} if output.folder.parent == root else {"root": os.path.relpath(root, output.folder)}
    required = [name for name in app.variables if name in app.required and name not in env]
    section |= {"requires_env": required} if required else {}
    hidden = {*source.secrets.values(), *withheld}
    sections = {
        "suite": suite | ({"default_checks": defaults} if defaults else {}),
        "app": section,
        "generation": app.generation | _run_options(source, is_own="prompt" not in section),
        "checks": checks,
        "judge": judge | ({"rubrics": rubrics} if rubrics else {}),
        "redaction": {"env": secrets} if (secrets := [one for one in app.variables if one in hidden]) else {},
        "report": {"output": os.path.relpath(output.folder / "reports/latest.json", root)}
        | ({"include_raw_outputs": True} if publishes_answers else {}),
    }
    text = f"# yaml-language-server: $schema=./{EDITOR_FOLDER}/config.schema.json\n"
    text += "# Imported from promptfoo. A case that passes on the baseline and fails on a pull request blocks it.\n"
    text += "\n".join(as_yaml({name: content}) for name, content in sections.items() if content)
    variables = [name for name in app.variables if name not in env]
    written = write(config, {config.name: text} | output.files, action, top, variables)
    notes = [f"Imported {pluralize(len(cases), 'case')}. Later changes to {source.top} won't reach them."]
    notes += ["To compare the other models and prompts:", *comparisons] if comparisons else []
    return Written(written.files, notes + unmet_needs(section, root, top, variables) + written.notes, source.notes())


def _some(source: Source, items: list[Any]) -> list[Any]:
    if not items:
        reason = "no test is left with an assertion that decides, so nothing was written"
        notes = [one._replace(message=one.message.replace("; it is in undecided.yaml", "")) for one in source.notes()]
        raise SuiteError(*notes, Problem(reason, source.top.file))
    return items


def _name_shared(
    cases: list[_Case], labels: dict[str, str], output: Output
) -> tuple[dict[str, Any], list[Any], list[str]]:
    """A check that every case has, or code that several have, is written once. Gives checks, rubrics and defaults."""
    counts = Counter(json.dumps(entry) for case in cases for entry in case.checks)
    checks: dict[str, Any] = {}
    names: dict[str, str] = {}
    rubrics = []
    for key, count in counts.most_common():
        entry = json.loads(key)
        kind = next(iter(entry))
        is_code = kind in ("node", "python")
        if count < (min(3, len(cases)) if is_code else len(cases)) or count == 1 or len(names) == _MOST_NAMED:
            continue
        label = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", labels.get(key, kind)).encode("ascii", "ignore").decode()
        label = slug(label, "_", 30) or kind
        label = (
            f"own_{label}" if label[0].isdigit() or (label in INLINE_KINDS and (is_code or label != kind)) else label
        )
        names[key] = name = unused(label, set(names.values()), separator="_")
        if kind == "rubric":
            file = output.add(f"rubrics/{name.replace('_', '-')}", ".md", output.rubric_text(entry))
            rubrics.append(Line({"path": file, "name": name} | {k: entry[k] for k in ("field", "sees") if k in entry}))
            checks |= {name: Line(advisory=True)} if entry.get("advisory") else {}
        elif is_code:
            checks[name] = Line(entry)
        else:
            value = entry.pop(kind)
            checks[name] = Line(
                {"type": kind} | (value if isinstance(value, dict) else {MAIN_SETTINGS[kind]: value}) | entry
            )
    for case in cases:
        case.checks[:] = [names.get(json.dumps(entry), entry) for entry in case.checks]
    return checks, rubrics, [name for key, name in names.items() if counts[key] == len(cases)]


def _case_files(output: Output, cases: list[_Case], defaults: list[str], ids: Counter[str]) -> list[Any]:
    by_file: dict[Path | None, list[_Case]] = {}
    for case in cases:
        by_file.setdefault(case.test.file, []).append(case)
    stems = Counter(file.stem for file in by_file if file)
    entries: list[Any] = []
    for file, own in by_file.items():
        if file and (fields := _fields(file, own, defaults)):
            entries.append({"path": output.from_suite(file), "fields": Line(fields)})
            continue
        stem = "tests" if not file else file.parent.name if stems[file.stem] > 1 else file.stem
        entries.append(output.add(f"cases/{slug(stem) or 'tests'}", ".yaml", _cases_text(own, defaults, ids)))
    return entries


def _fields(file: Path, cases: list[_Case], defaults: list[str]) -> dict[str, str] | None:
    """How the suite reads the team's file itself, where each row is just its variables and has the default checks."""
    if any(test.settings["metadata"] or sorted(map(str, checks)) != sorted(defaults) for test, checks, _ in cases):
        return None
    rows = []
    with FileProblems(file.name) as problems:
        rows = [record.data for record in each_record(file, problems)]
    is_table = file.suffix.lower() in TABLE_SUFFIXES
    inputs = [row if is_table else row.keys() <= {"vars", "description"} and row.get("vars") for row in rows]
    if problems or inputs != [case.test.vars for case in cases]:
        return None
    if not is_table:
        return {"input": "vars"}
    columns = list(cases[0].test.vars)
    is_plain = all(re.fullmatch(r"[a-z][a-z\d_]*|[a-z]+[A-Z]\w*", name) for name in columns)
    return {f"input.{name}": name for name in columns} if is_plain else None


def _cases_text(cases: list[_Case], defaults: list[str] | None, ids: Counter[str]) -> str:
    texts = []
    for test, checks, lost in cases:
        description = " ".join(str(test.settings.get("description") or test.settings.get("name") or "").split())
        case: dict[str, Any] = {}
        if name := slug(description):
            ids[name] += 1
            case["id"] = name if ids[name] == 1 else f"{name}_{ids[name]}"
        loss = f"Not imported from {test.place}: {', '.join(dict.fromkeys(lost))}." if lost else ""
        case |= {"note": note} if (note := f"{description}\n{loss}".strip()) else {}
        case["input"] = test.vars | test.live
        if checks and sorted(map(str, checks)) != sorted(defaults or []):
            case["checks"] = [Line(entry) if isinstance(entry, dict) else entry for entry in checks]
        case |= {"metadata": Line(test.settings["metadata"])} if test.settings["metadata"] else {}
        texts.append(as_yaml([case]))
    # A blank line after a block that keeps its line breaks would be one more of them.
    return "".join(text + "\n" * (not re.search(r"\|\d?\+", text)) for text in texts[:-1]) + texts[-1]


def _env_file(source: Source, root: Path) -> dict[str, str]:
    files = [folder / ".env" for folder in (source.folder, root) if folder.is_relative_to(root)]
    return next(({"env_file": str(file.relative_to(root))} for file in files if file.is_file()), {})


def _environment(source: Source) -> tuple[dict[str, str], list[str]]:
    """`app.env`, and the variables whose values it leaves to the environment."""
    written = source.mapping(source.config, "env")
    env: dict[str, str] = {}
    withheld = []
    for name, value in written.items():
        text = value if isinstance(value, str) else json.dumps(value)
        if found := ENV.fullmatch(text):
            env |= {name: f"${{{found[1]}}}"} if found[1] != name else {}
            withheld += [found[1]] if found[2] is None or found[1] != name else []
        elif not is_harmless(name, text, by_name=True) or "{" in text:
            remedy = "set it in the environment or, if it is no secret, in `app.env`"
            source.note(source.at(written, name), f"the value of `{name}` is not copied; {remedy}")
            withheld.append(name)
        elif value not in ("", None):
            env[name] = text
    return env, withheld


def _run_options(source: Source, is_own: bool) -> dict[str, Any]:
    """Code that was written for promptfoo has met four calls at once, and waits of five minutes."""
    options: dict[str, Any] = {"timeout_seconds": 300} | ({"concurrency": 4} if is_own else {})
    for section in ("commandLineOptions", "evaluateOptions"):
        written = source.mapping(source.config, section)
        source.note_keys(written, {*_RUN_OPTIONS, "cache", "showProgressBar"}, "the option")
        for key in (key for key in _RUN_OPTIONS if written.get(key)):
            is_time = key == "timeoutMs" and isinstance(written[key], int)
            option = {_RUN_OPTIONS[key]: written[key] / 1000 if is_time else written[key]}
            if faults := convert(option, Generation)[1]:
                source.note(source.at(written, key), f"not imported: the option `{key}`: {faults[0][1]}")
            else:
                options |= option
    return options
