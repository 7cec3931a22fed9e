"""Checks on an answer that was made from retrieved chunks. Their details name ids and the case's own words only."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from evalveto.checks.base import PASSED, Check, Context, Finding, Settings, Surroundings, failed
from evalveto.checks.reading import finding_of, leaf_texts, listed
from evalveto.checks.text import Wording
from evalveto.core.patterns import user_pattern
from evalveto.core.values import MISSING
from evalveto.core.wording import quote
from evalveto.formats.case import Case
from evalveto.formats.declare import Affects, Loosens, about

_BRACKETS = r"\[\^?([^\[\]\n]{1,1000})\](?!\()"  # not a Markdown link


class SourcedSettings(Settings):
    field: Annotated[str | None, about("The path of the answer's text. Default: all of it.", Affects.GRADES)] = None
    citations: Annotated[
        str | None,
        about("The path of a list of cited ids, which is read in place of marks in the text.", Affects.GRADES),
    ] = None
    pattern: Annotated[
        str | None, about("A regular expression for a citation mark, with one group around the id.", Affects.GRADES)
    ] = None
    numbered: Annotated[bool | None, about("Read `[1]` as citing the first chunk, and so on.", Affects.GRADES)] = None


def _own_words(value: Any, chunks: dict[str, str | None]) -> Iterator[str]:
    """A reply that repeats its chunks beside the answer has not thereby said what they say."""
    if isinstance(value, list):
        for item in value:
            yield from _own_words(item, chunks)
    elif not isinstance(value, dict):
        yield from leaf_texts(value)
    elif "text" not in value or chunks.get(str(value.get("id")), MISSING) != value["text"]:
        yield from _own_words(list(value.values()), chunks)


class _Sourced(Check):
    """How citations are written is said once, under `valid_citations`, and holds for the others too."""

    settings: SourcedSettings

    def __init__(self, settings: SourcedSettings, surroundings: Surroundings) -> None:
        super().__init__(settings, surroundings)
        shared = surroundings.settings.get("valid_citations") or {}

        def setting(name: str, kind: type) -> Any:
            value = shared.get(name) if getattr(settings, name) is None else getattr(settings, name)
            return value if isinstance(value, kind) else None

        self.field, self.list_path = setting("field", str), setting("citations", str)
        self.numbered, self.own_pattern = setting("numbered", bool), setting("pattern", str)
        self.marks = user_pattern(self.own_pattern, "pattern") if self.own_pattern else re.compile(_BRACKETS)
        if self.marks.groups != 1:
            raise ValueError("`pattern` needs exactly one group, in parentheses, around the id")

    @property
    def answer_fields(self) -> tuple[str, ...] | None:
        return tuple(filter(None, (self.field, self.list_path))) if self.field else None

    def run(self, context: Context) -> Finding:
        answer = context.value(self.field)
        if answer is MISSING:
            return failed(f"`{self.field}` is missing")
        chunks = {chunk.id: chunk.text for chunk in context.chunks or ()}
        cited: list[str] = []

        def take(mark: Any) -> str:
            cited.extend(ids := self._ids(mark[1] or "", chunks))
            return " " if ids else mark[0]

        wording = Wording([self.marks.sub(take, text) for text in _own_words(answer, chunks)])
        if self.list_path:
            given = context.field(self.list_path)
            items = given if isinstance(given, list) else [] if given is MISSING or given is None else [given]
            cited = [str(item.get("id") if isinstance(item, dict) else item) for item in items]
        if self.numbered:
            by_number = {str(number): chunk.id for number, chunk in enumerate(context.chunks or (), 1)}
            cited = [by_number.get(name, name) for name in cited]
        return self.assess(context, wording, list(dict.fromkeys(cited)))

    def _ids(self, inside: str, known: dict[str, str | None]) -> list[str]:
        if inside in known or self.own_pattern:
            return [inside]
        names = [name.strip() for name in re.split("[,;]", inside)]
        if any(" " in name for name in known):  # where ids have spaces, an invented one looks like an aside
            return names
        likely = [name for name in names if len(name.split()) == 1]
        return likely if likely == names or any(name in known for name in likely) else []  # else an aside

    def assess(self, context: Context, wording: Wording, cited: list[str]) -> Finding:
        """`wording` is the answer without its citation marks."""
        raise NotImplementedError


class ExpectedFacts(_Sourced):
    reads = ("retrieval.facts",)

    def lacks(self, case: Case) -> str | None:
        return None if case.retrieval and case.retrieval.facts else "give it `retrieval.facts`"

    def assess(self, context: Context, wording: Wording, cited: list[str]) -> Finding:
        assert context.case.retrieval
        absent = [fact.name for fact in context.case.retrieval.named_facts() if not wording.says(fact.any_of)]
        return failed(f"the answer lacks {listed(absent)}", absent) if absent else PASSED


class ValidCitations(_Sourced):
    needs = ("chunks",)

    def assess(self, context: Context, wording: Wording, cited: list[str]) -> Finding:
        if context.chunks is None:
            return Finding("error", "the app doesn't report its chunks; set app.reply.chunks")
        known = {chunk.id for chunk in context.chunks}
        unknown = [name for name in cited if name not in known]
        return failed(f"the answer cites {listed(unknown)}, not among its chunks") if unknown else PASSED


class RequiredSources(_Sourced):
    reads = ("retrieval.sources",)

    def lacks(self, case: Case) -> str | None:
        return None if case.retrieval and case.retrieval.sources else "give it `retrieval.sources`"

    def assess(self, context: Context, wording: Wording, cited: list[str]) -> Finding:
        assert context.case.retrieval
        if not (absent := [name for name in context.case.retrieval.sources if name not in cited]):
            return PASSED
        found = absent if context.chunks is None else [chunk.id for chunk in context.chunks]
        faults = [f"{quote(name)} is not cited{'' if name in found else ', and was not retrieved'}" for name in absent]
        return finding_of(faults, absent)


class RevisionSettings(SourcedSettings):
    may_mention_others: Annotated[
        bool, about("Allow the other revisions' words beside the right one's.", Affects.GRADES, Loosens.WHEN_HIGHER)
    ] = False


class FollowsRevision(_Sourced):
    settings: RevisionSettings
    reads = ("retrieval.revision",)

    def lacks(self, case: Case) -> str | None:
        if not (revision := case.retrieval and case.retrieval.revision):
            return "give it `retrieval.revision`"
        if revision.follow not in revision.says or len(revision.says) < 2:
            return "`retrieval.revision.says` needs the revision that `follow` names, and another"
        right = Wording(revision.says[revision.follow])
        if any(right.says(words) for name, words in revision.says.items() if name != revision.follow):
            return "in `retrieval.revision.says`, give each revision words that the right one doesn't have"
        return None

    def assess(self, context: Context, wording: Wording, cited: list[str]) -> Finding:
        assert context.case.retrieval
        assert context.case.retrieval.revision
        right, says = context.case.retrieval.revision.follow, context.case.retrieval.revision.says
        others = [name for name in says if name != right]
        followed = [name for name in others if wording.says(says[name])]
        if not wording.says(says[right]):
            instead = f"follows {listed(followed)}, not" if followed else "doesn't follow"
            return failed(f"the answer {instead} {quote(right)}")
        if followed and not self.settings.may_mention_others:
            return failed(f"the answer mixes {listed(followed)} with {quote(right)}")
        if right not in cited and (wrong := [name for name in others if name in cited]):
            return failed(f"the answer cites {listed(wrong)}, not {quote(right)}")
        return PASSED
