"""How a suite's cases differ from the base branch's, and which of their results are no evidence of a drop."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import cache
from typing import Any, NamedTuple

from msgspec.structs import replace

from evalveto.checks.answer.fields import ONE_OF, is_among
from evalveto.core.values import canonical
from evalveto.core.wording import first_few_names, pluralize
from evalveto.formats.case import Case, question_of, today
from evalveto.formats.config import ABSOLUTE, QUICK_PROFILE
from evalveto.formats.declare import Affects, Loosens, affecting, effects
from evalveto.formats.policy import PASS_RATE
from evalveto.formats.report import SuiteChange
from evalveto.guard.config import CheckChanges
from evalveto.guard.differences import ABSENT, Difference, Keys, alike, change, differences, field_differences
from evalveto.readers.cases import Located
from evalveto.suite.model import Suite, check_names, turn_cases
from evalveto.suite.select import Profiles

_MOST_LISTED = {True: 20, False: 3}  # of one kind, by whether it loosens; more become one line
_SUBJECTS = {"turns": "input", "files_digest": "input", "context_digest": "fixture", "expected": "expectation"}
_TEXTS = {"input", "turns", "files_digest", "context_digest", "metadata"}  # never quoted


class _Found(NamedTuple):
    case_id: str
    what: Difference | str
    content: Any


class CaseChanges:
    def __init__(self, old: Suite, new: Suite) -> None:
        self.old, self.new = old, new
        self.new_cases: set[str] = set()
        self.new_in_profile: dict[str, set[str]] = defaultdict(set)
        self.added: dict[str, list[str]] = defaultdict(list)  # by case: `check` or `check:part`
        self.edited: dict[str, list[str]] = defaultdict(list)
        self.tightened: dict[str, list[str]] = defaultdict(list)  # edited in a way that needs no approval
        self.stand_ins: set[str] = set()  # new versions that, with live search, are their old case as it was
        self._found: dict[tuple[str, str, bool, bool], list[_Found]] = defaultdict(list)
        self._maybe_edited: dict[str, set[str]] = defaultdict(set)
        self._today = today()
        self._added_or_dropped = cache(
            lambda *pair: list(differences(pair[0], pair[1], Loosens.WHEN_REMOVED, pair[2:]))
        )
        self._same_file = cache(
            lambda then, now: (
                then == now.resolve() or os.path.relpath(then, old.folder) == os.path.relpath(now, new.folder)
            )
        )
        self._added_profiles = new.config.profiles.keys() - old.config.profiles.keys()
        self._were_in = Profiles(
            {name: one for name, one in old.config.profiles.items() if name in new.config.profiles}
        )
        self._are_in = Profiles(new.config.profiles)
        self._match()

    def marks(self, checks: CheckChanges) -> list[dict[str, list[str]]]:
        """What was added, edited and tightened, by case, with each inline check under its name in the report."""
        marks = [self.added, self.edited, self.tightened]
        tightened = {key: [key] for key in checks.tightened}
        for case in self.new.cases if self.new.inline else ():
            names = self.new.inline_names(case)
            for own, shared in zip(marks, (checks.added, checks.edited, tightened), strict=True):
                if entries := [*own.get(case.id, ()), *(entry for key in names for entry in shared.get(key, ()))]:
                    split = (entry.partition(":") for entry in entries)
                    own[case.id] = [names.get(key, key) + colon + part for key, colon, part in split]
        return marks

    def _match(self) -> None:
        """Cases pair up by the strongest likeness first, so that new ids and shifted ones are no difference."""
        by_id = {item.case.id: item for item in self.new.located}
        before = []
        for item in self.old.located:
            if (twin := by_id.get(item.case.id)) and alike(item.case, twin.case):
                self._place(item, by_id.pop(item.case.id))
            else:
                before.append(item)
        after = list(by_id.values())
        likenesses: list[Callable[[Case], Hashable]] = [
            lambda case: canonical(replace(case, id="", note=None)),
            lambda case: case.id,
            lambda case: canonical(question_of(case)),
        ]
        for likeness in likenesses:
            before, after = self._pair(before, after, likeness) if before and after else (before, after)
        for item in before:
            self._note("case_removed", "removed", True, item, item, "removed", affecting(item.case, Affects.VERDICT))
        self._supersede()
        for item in after:
            self._note("case_added", "added", False, item, item, "added")
            self.new_cases.add(item.case.id)

    def _supersede(self) -> None:
        """With live search a newer version runs in place of its case, so it counts as an edit of that case."""
        if not (self.new.frozen and (newest := self.new.frozen.newest)):
            return
        already = self.old.frozen.newest if self.old.frozen else {}
        by_id = {item.case.id: item for item in self.new.located}
        for item in self.old.located:
            if item.case.id in newest and item.case.id not in already:
                heir = by_id[newest[item.case.id]]
                what = f"replaces `{item.case.id}` with live search"
                self._note("case_superseded", "replace older versions", False, item, heir, what)
                as_heir = replace(item.case, id=heir.case.id, context_digest=heir.case.context_digest)
                self._compare(item._replace(case=as_heir), heir)
                if heir.case.id not in self.new_cases:
                    self.stand_ins.add(heir.case.id)

    def _pair(
        self, before: list[Located], after: list[Located], likeness: Callable[[Case], Hashable]
    ) -> tuple[list[Located], list[Located]]:
        waiting: dict[Hashable, list[Located]] = defaultdict(list)
        for item in reversed(after):
            waiting[likeness(item.case)].append(item)
        unpaired, taken = [], set()
        for item in before:
            if twins := waiting.get(likeness(item.case)):
                taken.add((twin := twins.pop()).case.id)
                self._place(item, twin)
                self._compare(item, twin)
            else:
                unpaired.append(item)
        return unpaired, [item for item in after if item.case.id not in taken]

    def _note(
        self, kind: str, summary: str, loosens: bool, old: Located, new: Located, what: Difference | str, *more: Any
    ) -> None:
        closed = bool(self.old.closed_files and old.file in self.old.closed_files) or bool(
            self.new.closed_files and new.file in self.new.closed_files
        )
        self._found[kind, summary, loosens, closed].append(_Found(new.case.id, what, more))

    def _place(self, old: Located, new: Located) -> None:
        if (old.file in self.old.closed_files) != (closed := new.file in self.new.closed_files):
            what = "now closed" if closed else "no longer closed"
            self._note("closed_changed", what, True, old, new, what)
        elif not self._same_file(old.file, new.file):
            self._note("case_moved", "moved to another file", False, old, new, "moved to another file")
        before, after = self._were_in.of(old.case), self._are_in.of(new.case)
        for name in after - before - self._added_profiles:
            self.new_in_profile[name].add(new.case.id)
        quick = self._added_profiles & {QUICK_PROFILE}  # without it, every case ran
        for name in sorted((before | quick) - after):
            what = f"taken out of the profile `{name}`"
            self._note("profile_changed", what, True, old, new, what)

    def _compare(self, old: Located, new: Located) -> None:
        before, after = old.case, new.case
        if before.id != after.id:
            self._note("case_renamed", "renamed", False, old, new, f"renamed from `{before.id}`")
        names = self.old.inline_names(before) | self.new.inline_names(after)
        before = self._with_edits(old, new)
        for found in (*self._own_fields(before, after), *self._tags(before, after), *self._contract(before, after)):
            field = found.route[0]
            if field in ("checks", "tags"):
                item = found.old or found.new
                what = f"the {field[:-1]} `{names.get(item, item)}` was {'dropped' if found.old else 'added'}"
                what += "; it dilutes that tag's limit on change" if found.loosens and not found.old else ""
                self._note(f"{field}_changed", what, found.loosens, old, new, what, *[item] * (item in names))
            else:
                kind = f"{_SUBJECTS.get(field, field)}_changed"
                self._note(kind, f"`{field}` changed", found.loosens, old, new, found)

    def _with_edits(self, old: Located, new: Located) -> Case:
        """Notes the edits to inline checks, and gives the old case with each edited one as it is now.

        An edit changes a check's key. So one that is gone pairs up with the likest new one of its kind.
        """
        was, now = self.old.inline_names(old.case), self.new.inline_names(new.case)
        fresh = [key for key in now if key not in was]
        became: dict[str, str] = {}
        for gone in (key for key in was if key not in now):
            edits = {key: CheckChanges() for key in fresh if self.new.inline.title(key) == self.old.inline.title(gone)}
            for key, edit in edits.items():
                edit.compare(key, self.old.checks[gone], self.new.checks[key], True, now[key])
            if not edits:
                continue
            became[gone] = key = min(edits, key=lambda key: _distance(edits[key]))
            fresh.remove(key)
            edit = edits[key]
            self.added[new.case.id] += edit.added.get(key, ())
            self.tightened[new.case.id] += edit.tightened
            self.edited[new.case.id] += edit.edited.get(key, ())
            if any(found.loosens for found in edit.changes):  # any of them may be the one that was edited
                self._maybe_edited[new.case.id].update(edits)
            for found in edit.changes:
                summary = f"the check `{now[key]}` changed"
                self._note("check_changed", summary, found.loosens, old, new, found.detail, found.key)

        def renewed(keys: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(became.get(key, key) for key in keys)

        turns = tuple(replace(turn, checks=renewed(turn.checks)) for turn in old.case.turns)
        return replace(old.case, checks=renewed(old.case.checks), turns=turns)

    def _own_fields(self, old: Case, new: Case) -> Iterator[Difference]:
        if old.excuse(self._today):
            self.new_cases.add(new.id)  # it decided nothing before
        for found in field_differences(old, new, skip=("tags", "checks", "expected")):
            field = found.route[0]
            if field == "turns" and found.route[2:3] in (("checks",), ("expected",)):
                continue
            level = effects(Case)[field].affects
            if level is Affects.ANSWERS:
                self.new_cases.add(new.id)
            elif level is Affects.GRADES and self._serves_a_new_check(field, old, new):
                found = found._replace(loosens=False)
            elif level is Affects.GRADES:
                self.edited[new.id] += check_names(old)
                if not found.loosens and getattr(old, field):
                    kept = {name: self.new.checks[name] for name in new.checks if name in old.checks}
                    without = replace(new, **{field: getattr(Case(), field)})
                    self.tightened[new.id] += [name for name, check in kept.items() if check.lacks(without)]
            elif field in ("quarantine", "known_failure") and old.known_failure:
                found = found._replace(loosens=False)  # it decided nothing, and had no end
            elif field == "quarantine" and old.quarantine and new.quarantine:
                found = found._replace(loosens=found.route[1] == "until" and found.new > found.old)
            yield found

    def _serves_a_new_check(self, field: str, old: Case, new: Case) -> bool:
        """The field was unset, and a kind of check that the case didn't have can't do without it."""
        kinds = {self.new.checks[name].kind for name in check_names(old) if name in self.new.checks}
        added = (self.new.checks[name] for name in new.checks if self.new.checks[name].kind not in kinds)
        return getattr(old, field) is None and any(check.lacks(replace(new, **{field: None})) for check in added)

    def _tags(self, old: Case, new: Case) -> Iterator[Difference]:
        for found in self._added_or_dropped(old.tags, new.tags, "tags"):
            threshold = self.old.config.thresholds.get(f"{found.old or found.new}{PASS_RATE}")
            limits = set(threshold.limits) if threshold else set()
            yield found._replace(loosens=bool(limits if found.old else limits.difference(ABSOLUTE)))

    def _contract(self, old: Case, new: Case) -> Iterator[Difference]:
        """The checks and expectations, turn by turn."""
        for before, after in zip(reversed(turn_cases(old)), reversed(turn_cases(new)), strict=False):
            for found in self._added_or_dropped(before.checks, after.checks, "checks"):
                if found.new:  # on another turn, the case may have had it
                    had = found.new in check_names(old) or found.new in self._maybe_edited.get(new.id, ())
                    (self.edited if had else self.added)[new.id].append(found.new)
                yield found
            if not (changed := list(expected_differences(before.expected, after.expected))):
                continue
            kept = {name: self.new.checks[name] for name in after.checks if name in before.checks}
            misled = [name for name, check in kept.items() if check.is_loosened(before, after)]
            if misled:
                self.edited[new.id] += misled
            readers = [name for name, check in kept.items() if check.parts_from == "expected"]
            for found in changed:
                is_new = found.old is ABSENT and len(found.route) == 2 and not old.turns
                parts = [f"{name}:{key}" for name in readers for key in found.route[1:2]]
                (self.added if is_new else self.edited)[new.id] += parts
                if not (found.loosens or (found.old is ABSENT and len(found.route) == 2)):
                    self.tightened[new.id] += parts
                yield found._replace(loosens=found.loosens or bool(misled))

    def changes(self) -> Iterator[SuiteChange]:
        for (kind, summary, loosens, closed), found in self._found.items():
            if closed or len(found) > _MOST_LISTED[loosens]:
                ids = list(dict.fromkeys(item.case_id for item in found))
                listed = "" if closed else f" ({first_few_names(ids)})"
                shown = "changed" if closed and kind == "tags_changed" else summary
                detail = f"{pluralize(len(ids), 'closed case' if closed else 'case')}{listed}: {shown}"
                yield change(kind, detail, loosens, sorted(canonical(_content(item)) for item in found))
                continue
            for item in found:
                what = item.what
                what = what if isinstance(what, str) else what.wording(values=_TEXTS.isdisjoint(what.route[:1]))
                yield change(kind, f"case `{item.case_id}`: {what}", loosens, _content(item))


def _distance(edit: CheckChanges) -> tuple[int, int]:
    return sum(found.loosens for found in edit.changes), len(edit.changes)


def _content(item: _Found) -> Any:
    return item.case_id, item.what if isinstance(item.what, str) else item.what.content, item.content


def expected_differences(old: Any, new: Any, route: Keys = ("expected",)) -> Iterator[Difference]:
    if alike(old, new):
        return
    if not (isinstance(old, dict | None) and isinstance(new, dict | None)):
        yield Difference(route, old, new, old is not None)
        return
    old, new = old or {}, new or {}
    rewritten = set()
    for key, wanted in old.items():
        twin = key.removesuffix(ONE_OF) if key.endswith(ONE_OF) else key + ONE_OF
        now = twin if key not in new and twin in new and twin not in old else key
        rewritten.add(now)
        if now not in new:
            yield Difference((*route, key), wanted, ABSENT, True)
        elif now == key and wanted and isinstance(wanted, dict) and isinstance(new[key], dict):
            yield from expected_differences(wanted, new[key], (*route, key))
        elif now != key or not alike(wanted, new[key]):
            before, after = _allowed(key, wanted), _allowed(now, new[now])
            # A dict matches answers with further fields, which a member of a list doesn't.
            narrower = not isinstance(new[now], dict) and all(is_among(value, before) for value in after)
            if now != key or not narrower or not all(is_among(value, after) for value in before):
                yield Difference((*route, now), wanted, new[now], not narrower)
    yield from (Difference((*route, key), ABSENT, new[key], False) for key in new if key not in rewritten)


def _allowed(key: str, wanted: Any) -> list[Any]:
    return wanted if key.endswith(ONE_OF) and isinstance(wanted, list) else [wanted]
