"""Frozen search results: reading them, and what must hold between them and the cases."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import date, datetime, timedelta

from msgspec.structs import replace

from evalveto.checks.reading import leaf_texts
from evalveto.checks.text import Wording
from evalveto.core import limits
from evalveto.core.errors import Problem
from evalveto.core.files import display_path, read_text
from evalveto.core.values import canonical, same
from evalveto.core.wording import first_few, first_few_names, pluralize
from evalveto.formats.app import ONE_TARGET, VARIABLE, with_variables
from evalveto.formats.case import Case, question_of, today
from evalveto.formats.retrieval import Fixture, Retrieval
from evalveto.readers.cases import Located
from evalveto.readers.convert import Mistake, convert
from evalveto.readers.problems import FileProblems
from evalveto.readers.records import cause, line_rows, parse_storable
from evalveto.readers.yaml_document import Document
from evalveto.suite.frozen import SEAL, Frozen, split_version
from evalveto.suite.model import Suite

_NOTICE = timedelta(days=14)
_MOST_TOLD = 20
_OUTDATED_AND_CLOSED = "a closed case inherits expectations that its chunks no longer have; write a case with its id"
_must_be_ready = ContextVar("must_be_ready", default=True)


@contextmanager
def unready_fixtures_allowed() -> Iterator[None]:
    """A suite that is loaded in this block won't be run, so its fixtures may be missing or expired."""
    token = _must_be_ready.set(False)
    try:
        yield
    finally:
        _must_be_ready.reset(token)


def attach_fixtures(suite: Suite, document: Document) -> Iterator[Problem]:
    """Gives each case its `context_digest`, and adds the versions that have a fixture and no case of their own."""
    section = suite.config.retrieval or Retrieval()
    faults = list(_section_faults(suite, section))
    yield from (document.problem(*fault) for fault in faults)
    if not section.fixtures or any(route == ("retrieval", "fixtures") for route, _ in faults):
        return
    suite.frozen = frozen = Frozen(suite.folder / with_variables(section.fixtures, suite.environ))
    if not frozen.path.exists():
        if _must_be_ready.get():
            message = f"there is no fixtures file {section.fixtures}; `evalveto freeze` records one"
            yield document.problem(("retrieval", "fixtures"), message)
        return
    if unreadable := _read(frozen):
        yield from unreadable
        return
    _add_versions(suite, frozen)
    problems = [problem for located in suite.located for problem in _case_problems(suite, located, frozen)]
    problems += _demotions(suite, frozen)
    yield from problems[:_MOST_TOLD]
    if len(problems) > _MOST_TOLD:
        yield Problem(
            f"{pluralize(len(problems) - _MOST_TOLD, 'more problem')} with fixtures", display_path(frozen.path)
        )
    suite.warnings += _warnings(suite, frozen)


def _section_faults(suite: Suite, section: Retrieval) -> Iterator[Mistake]:
    for name in re.findall(VARIABLE, section.fixtures) if section.fixtures else ():
        if not suite.environ.get(name, "").strip():
            yield ("retrieval", "fixtures"), f"`retrieval.fixtures` uses ${{{name}}}, which is not set or is empty"
    if section.mode in ("frozen", "both") and not section.fixtures:
        yield ("retrieval", "mode"), f"the mode `{section.mode}` needs `retrieval.fixtures`"
    if retriever := section.retriever:
        if len(retriever.kinds) != 1:
            yield ("retrieval", "retriever"), f"`retriever` needs {ONE_TARGET}"
        yield from ((("retrieval", "retriever", *route), text) for route, text in retriever.faults(suite.folder))
    if not section.fixtures and not suite.config.app.reply.chunks:
        for name in (name for name, check in suite.named_checks.items() if "chunks" in check.needs):
            yield ("checks", name), f"`{name}` has nothing to check: set `retrieval.fixtures` or app.reply.chunks"


def _read(frozen: Frozen) -> list[Problem]:
    with FileProblems(display_path(frozen.path)) as findings:
        for line, text in line_rows(read_text(frozen.path, limits.CASE_FILE_BYTES), findings):
            try:
                data = parse_storable(text)
            except ValueError as error:
                findings.add(line, cause(error))
                continue
            fixture, faults = convert(data, Fixture)
            for _, message in faults:
                findings.add(line, message)
            if fixture is None or faults:
                continue
            if (first := frozen.lines.setdefault(fixture.case_id, line)) != line:
                remedy = "keep one, or make the newer a version with an id such as `ID@2`"
                findings.add(line, f"`{fixture.case_id}` already has a fixture on line {first}; {remedy}")
            frozen.fixtures[fixture.case_id] = fixture
            try:
                expiry(fixture)
            except (TypeError, ValueError):
                findings.add(line, "`meta.expires` must be a date such as 2030-12-31")
    return list(findings)


def expiry(fixture: Fixture) -> date | None:
    """The last day on which it may be used."""
    written = fixture.meta.get("expires")
    return None if written is None else datetime.fromisoformat(written).date()


def _add_versions(suite: Suite, frozen: Frozen) -> None:
    """A version with no case of its own is a copy of the nearest earlier one that has."""
    written = {located.case.id: located for located in suite.located}
    families: dict[str, dict[int, str]] = defaultdict(dict)
    for case_id in frozen.fixtures:
        stem, number = split_version(case_id)
        if number > 1:
            families[stem] |= {1: stem, number: case_id}
    for family in families.values():
        source: Located | None = None
        by_question: dict[bytes, list[str]] = defaultdict(list)
        for _, case_id in sorted(family.items()):
            source = written.get(case_id, source)
            if source is None:
                continue
            if case_id not in written:
                suite.located.append(source._replace(case=replace(source.case, id=case_id, context_digest=None)))
                frozen.heirs[case_id] = source.case
            by_question[canonical(question_of(source.case))].append(case_id)
        for *older, newest in by_question.values():
            frozen.newest |= dict.fromkeys(older, newest)
    suite.forget_cases()


def _case_problems(suite: Suite, located: Located, frozen: Frozen) -> Iterator[Problem]:
    case, ready = located.case, _must_be_ready.get()
    if (fixture := frozen.fixtures.get(case.id)) is None:
        if ready:
            yield suite.problem("its fixture is missing; `evalveto freeze` records it", located)
        return
    pinned, digest = case.context_digest, fixture.context_digest
    case.context_digest = digest
    faults = []
    if not same(fixture.question, question_of(case)):
        faults.append("has a question that isn't the case's input; undo the change, or give the case a new id")
    elif fixture.meta.get(SEAL, digest) != digest or pinned not in (None, digest):
        stem, number = split_version(frozen.newest.get(case.id, case.id))
        stem = "ID" if located.file in suite.closed_files else stem
        remedy = f"restore it, and add the new content as `{stem}@{number + 1}`, without `meta.{SEAL}`"
        faults.append(f"was edited in place, and no longer has the digest that it was frozen with; {remedy}")
    if ready and (last_day := _deadline(case, frozen)) and last_day < today():
        faults.append(f"expired on {last_day}; `evalveto freeze --expires DATE` checks and renews it")
    for fault in faults:
        yield Problem(
            f"the fixture of {suite.subject(located, noun='')} {fault}",
            display_path(frozen.path),
            frozen.lines[case.id],
        )


def _demotions(suite: Suite, frozen: Frozen) -> Iterator[Problem]:
    """The newest version stands in for the others in a live run, so it must keep their veto."""
    owed = {
        frozen.newest[old.case.id]: old for old in suite.located if old.case.critical and old.case.id in frozen.newest
    }
    for item in suite.located if owed else ():
        if (old := owed.get(item.case.id)) and not item.case.critical:
            critical = "a critical closed case" if old.file in suite.closed_files else f"the critical `{old.case.id}`"
            yield suite.problem(f"it is the newest version of {critical}; make it critical too", item)


def _deadline(case: Case, frozen: Frozen) -> date | None:
    """A superseded version is known to be old, and stays runnable."""
    fixture = frozen.fixtures.get(case.id)
    return expiry(fixture) if fixture and case.id not in frozen.newest else None


def lost_expectations(case: Case, old: Fixture, new: Fixture) -> list[str]:
    """What the case expects that the old chunks bore out and the new ones don't."""
    before, after = (Wording(chunk.text for chunk in fixture.chunks) for fixture in (old, new))
    claims = {text: [text] for text in leaf_texts(case.expected)}
    names = list(case.relevant or ())
    if expectation := case.retrieval:
        claims |= {fact.name: fact.any_of for fact in expectation.named_facts()}
        names += expectation.sources
        if (revision := expectation.revision) and (words := revision.says.get(revision.follow)):
            claims[words[0]] = words
    gone = {chunk.id for chunk in old.chunks} - {chunk.id for chunk in new.chunks}
    lost = [name for name, words in claims.items() if before.says(words) and not after.says(words)]
    return [f"`{name}`" for name in lost] + [f"the source `{name}`" for name in dict.fromkeys(names) if name in gone]


def outdated_wording(case_id: str, source: Case, lost: list[str]) -> str:
    remedy = f"write a case with the id `{case_id}` that expects what holds now"
    return f"`{case_id}` inherits {first_few(lost)} from `{source.id}`, which its chunks no longer have; {remedy}"


def _warnings(suite: Suite, frozen: Frozen) -> Iterator[Problem]:
    file, app = display_path(frozen.path), suite.config.app
    for case_id, source in frozen.heirs.items():
        old = frozen.fixtures.get(source.id)
        if old and (lost := lost_expectations(source, old, frozen.fixtures[case_id])):
            frozen.outdated[case_id] = outdated_wording(case_id, source, lost)
    closed = suite.closed_ids
    for case_id, text in frozen.outdated.items():
        yield Problem(_OUTDATED_AND_CLOSED if case_id in closed else text, file, frozen.lines[case_id])
    if unused := sorted(frozen.fixtures.keys() - {case.id for case in suite.cases}):
        yield Problem(f"there is no case for the fixture of {first_few_names(unused)}", file)
    now = today()
    ending = [
        f"{suite.subject(item, noun='')} ({day})"
        for item in suite.located
        if (day := _deadline(item.case, frozen)) and now <= day < now + _NOTICE
    ]
    if ending:
        yield Problem(f"soon to expire: {first_few(ending)}; `evalveto freeze --expires DATE` renews them", file)
    if not (app.python or app.node or app.reply.chunks):
        yield suite.problem("nothing shows that the app uses the frozen chunks; set app.reply.chunks")
