"""A loaded, valid suite."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from evalveto.checks.base import Check, Surroundings
from evalveto.checks.inline import InlineChecks
from evalveto.checks.judged import JudgedCheck, PairwiseCheck
from evalveto.checks.registry import KINDS
from evalveto.core.errors import Problem
from evalveto.core.files import display_path
from evalveto.core.values import MISSING, as_text, lookup
from evalveto.formats.app import EntryPoint
from evalveto.formats.case import Case
from evalveto.formats.config import Config
from evalveto.formats.report import Policy
from evalveto.metrics.catalog import CLASS_SCORE
from evalveto.readers.cases import Located
from evalveto.redact.redactor import Redactor
from evalveto.suite.frozen import Frozen

T = TypeVar("T")


def check_names(case: Case) -> list[str]:
    """The checks on every turn of a case."""
    return [*(name for turn in case.turns for name in turn.checks), *case.checks]


def turn_cases(case: Case) -> list[Case]:
    """Each turn of a conversation as a case of its own. The case's own checks and expectation are for the last."""
    if not case.turns:
        return [case]
    *earlier, last = case.turns
    both_have_fields = isinstance(case.expected, dict) and isinstance(last.expected, dict)
    expected = (
        case.expected if last.expected is None else case.expected | last.expected if both_have_fields else last.expected
    )
    return [
        *(replace(case, input=turn.input, expected=turn.expected, checks=turn.checks) for turn in earlier),
        replace(case, input=last.input, expected=expected, checks=tuple(dict.fromkeys(last.checks + case.checks))),
    ]


@dataclass
class Suite:
    path: Path  # the config's
    config: Config
    environ: Mapping[str, str] = field(repr=False)  # the variables that it was loaded with
    located: list[Located] = field(default_factory=list)  # each case has its default checks filled in
    checks: dict[str, Check] = field(default_factory=dict)
    inline: InlineChecks = field(default_factory=InlineChecks)  # those of `checks` that are written in cases
    judged_checks: dict[str, JudgedCheck] = field(default_factory=dict)  # those that the judge grades
    pairwise: PairwiseCheck | None = None  # it is among `checks` too, and applies to every case
    closed_files: set[Path] = field(default_factory=set)
    warnings: list[Problem] = field(default_factory=list)
    frozen: Frozen | None = None

    @property
    def folder(self) -> Path:
        return self.path.parent

    @cached_property
    def root(self) -> Path:
        return (self.folder / self.config.app.root).resolve()

    @cached_property
    def cases(self) -> list[Case]:
        return [located.case for located in self.located]

    def cases_with(self, check: str) -> Iterator[Case]:
        return (located.case for located in self.located_with(check))

    def located_with(self, check: str) -> Iterator[Located]:
        yield from self._users.get(check, ())

    @cached_property
    def _users(self) -> dict[str, list[Located]]:
        users = defaultdict(list)
        for located in self.located:
            for name in set(check_names(located.case)):
                users[name].append(located)
        return users

    def inline_names(self, case: Case) -> dict[str, str]:
        """The name that each of its inline checks has in a report, by key. The case's own count before its turns'."""
        return self.inline.names((*case.checks, *check_names(case))) if self.inline else {}

    def reported(self, checks: Mapping[str, T]) -> dict[str, T]:
        """The same, by the names that they have in a report."""
        named = {name: check for name, check in checks.items() if name not in self.inline}
        for case in self.cases if len(named) < len(checks) else ():
            named |= {name: checks[key] for key, name in self.inline_names(case).items() if key in checks}
        return named

    @property
    def named_checks(self) -> dict[str, Check]:
        """Those that a case can list by name."""
        return {name: check for name, check in self.checks.items() if name not in self.inline}

    def forget_cases(self) -> None:
        """After cases were copied or their checks changed. The tags and classes still hold."""
        self.__dict__.pop("cases", None)
        self.__dict__.pop("_users", None)

    @property
    def closed_ids(self) -> set[str]:
        return {case.id for case, file, _ in self.located if file in self.closed_files} if self.closed_files else set()

    def subject(self, located: Located, noun: str = "case ") -> str:
        """How a message names a case. A closed one is known only by its place."""
        return "a closed case" if located.file in self.closed_files else f"{noun}`{located.case.id}`"

    def problem(self, message: str, case: Located | None = None) -> Problem:
        """Of one case, or of the suite as a whole."""
        if case is None:
            return Problem(message, display_path(self.path))
        return Problem(f"{self.subject(case)}: {message}", display_path(case.file), case.line)

    @cached_property
    def redactor(self) -> Redactor:
        """One for the suite's checks and its reports, so that both know the secrets that a run learns."""
        return Redactor(self.config.redaction, self.environ)

    @cached_property
    def known_checks(self) -> set[str]:
        return {*KINDS, *self.config.checks, *self.named_checks}

    @property
    def used_checks(self) -> Set[str]:
        """Those that a case or a turn names, in the order of their first use, and the pairwise judge's."""
        names = (name for case in self.cases for name in (check_names(case) if case.turns else case.checks))
        return dict.fromkeys([*names, *([self.pairwise.name] if self.pairwise else [])]).keys()

    @property
    def graders(self) -> list[EntryPoint]:
        """The suite's own code, which runs beside the app."""
        judge = self.config.judge
        checks = {id(own.entry): own.entry for check in self.checks.values() if (own := check.function)}
        return [*checks.values(), *([judge] if judge and judge.kinds else [])]

    @cached_property
    def surroundings(self) -> Surroundings:
        return Surroundings(self.folder, self.config.checks, self.root, self.redactor)

    @cached_property
    def tags(self) -> set[str]:
        return set().union(*{case.tags for case in self.cases})

    @cached_property
    def label_fields(self) -> list[str]:
        """Those that the suite lists, and those that a threshold such as `category.security.recall` names."""
        fields = list(self.config.suite.label_fields)
        for scored in filter(None, map(CLASS_SCORE.fullmatch, self.config.thresholds)):
            subject, score = scored.groups()
            if not any(f"{subject}.".startswith(f"{known}.") for known in fields):
                fields.append(subject if score == "macro_f1" else subject.rpartition(".")[0])
        return [name for name in fields if name]

    def labels_of(self, case: Case) -> dict[str, str] | None:
        if not self.label_fields:
            return None
        values = ((name, lookup(case.expected, name)) for name in self.label_fields)
        return {name: as_text(value) for name, value in values if value is not MISSING} or None

    @cached_property
    def classes(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {name: set() for name in self.label_fields}
        for case in self.cases if found else ():
            for name, label in (self.labels_of(case) or {}).items():
                found[name].add(label)
        return found

    def policy(self) -> Policy:
        judged = self.reported(self.judged_checks)
        schemas = {name: check for name, check in self.checks.items() if check.schema is not None}
        pairs = self.pairwise if self.pairwise and self.pairwise.is_on else None
        return Policy(
            thresholds=self.config.thresholds,
            label_fields=self.label_fields,
            schema_checks=list(self.reported(schemas)),
            judged_checks=list(judged) if self.config.judge and self.config.judge.enabled else [],
            pairwise=None if not pairs else "advisory" if pairs.settings.advisory else "decides",
            lowest_scores={name: check.scores[0] for name, check in judged.items()},
            prices=self.config.prices,
            confirm_attempts=self.config.generation.confirm_attempts,
            relevance_level=self.config.retrieval.relevance_level if self.config.retrieval else 1,
        )
