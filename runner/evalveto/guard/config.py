"""How a config and its checks differ from the base branch's."""

from collections.abc import Iterator
from typing import Any

from msgspec import convert, structs

from evalveto.checks.base import Check
from evalveto.checks.judged import PairwiseCheck
from evalveto.core.values import canonical
from evalveto.core.wording import first_few_names, pluralize
from evalveto.formats.agent import Contract, Rule
from evalveto.formats.config import Threshold
from evalveto.formats.declare import Loosens
from evalveto.formats.policy import CRITICAL_FAILURES, OVERALL, PASS_RATE, REGRESSED_CASES, regression_rule
from evalveto.formats.report import SuiteChange
from evalveto.guard.differences import ABSENT, Difference, alike, change, differences, field_differences
from evalveto.suite.model import Suite

_MAY_BE_SECRET = {"env", "headers", "url", "base_url", "patterns"}


def config_changes(old: Suite, new: Suite) -> Iterator[SuiteChange]:
    for found in field_differences(old.config, new.config, skip=("checks", "thresholds", "profiles")):
        if found.route == ("judge",) and found.old is None:  # a first judge only adds checks
            found = found._replace(loosens=False)
        elif found.route[:2] == ("judge", "pairwise"):
            found = found._replace(loosens=_loosens_pairwise(old.pairwise, new.pairwise))
        elif found.route[-1] == "minimum_case_score" and None in (found.old, found.new):  # unset, it has a default
            found = found._replace(loosens=min(_minimum_rises(old, new).values(), default=0) < 0)
        elif found.route == ("retrieval", "mode") and found.new == "both":  # it only adds a run
            found = found._replace(loosens=False)
        elif found.route[0] == "prices":
            found = found._replace(loosens="cost" in old.config.thresholds)
        elif found.route == ("app", "ignore"):
            continue
        yield _config_change(found.route[0], found)
    yield from _ignore_changes(old.config.app.ignore, new.config.app.ignore)
    if new.config.app.ignore:  # being listed is what keeps a prompt from being ignored
        prompts = differences(old.config.app.prompts, new.config.app.prompts, Loosens.WHEN_REMOVED, ("app", "prompts"))
        yield from (_config_change("app", found) for found in prompts if found.loosens)
    yield from _threshold_changes(old, new)
    for found in differences(old.config.profiles, new.config.profiles, Loosens.NEVER, ("profiles",)):
        yield _config_change("profile", found)  # the cases that this takes out are listed by themselves


def _loosens_pairwise(old: PairwiseCheck | None, new: PairwiseCheck | None) -> bool:
    """By what it comes to, since `true` stands for the defaults."""
    if not (old and new):
        return bool(old)
    return old.text != new.text or any(found.loosens for found in field_differences(old.rubric, new.rubric))


def _minimum_rises(old: Suite, new: Suite) -> dict[str, int]:
    """By how much each judged check's lowest passing score went up."""
    return {
        name: after.minimum - before.minimum
        for name, before in old.judged_checks.items()
        if (after := new.judged_checks.get(name))
    }


def _config_change(section: str, found: Difference) -> SuiteChange:
    values = _MAY_BE_SECRET.isdisjoint(found.route) and found.route[-1] not in ("judge", "http", "prompt")
    return change(f"{section}_changed", found.wording(values=values), found.loosens, found.content)


def _ignore_changes(old: list[str], new: list[str]) -> Iterator[SuiteChange]:
    """With an exception (`!path`) among the globs, their order counts, and removing one can ignore more."""
    rule = Loosens.ON_ANY_CHANGE if any(glob.startswith("!") for glob in old) else Loosens.WHEN_ADDED
    return (_config_change("app", found) for found in differences(old, new, rule, ("app", "ignore")))


def _threshold_changes(old: Suite, new: Suite) -> Iterator[SuiteChange]:
    before, after = old.config.thresholds, new.config.thresholds
    for name in before | after:
        limits = (side.get(name, Threshold()) for side in (before, after))
        rule = Loosens.NEVER if name == CRITICAL_FAILURES else Loosens.ON_ANY_CHANGE  # the veto always applies
        for found in differences(next(limits), next(limits), rule, ("thresholds", name)):
            yield _config_change("threshold", found)
    if REGRESSED_CASES in before or after.get(f"{OVERALL}{PASS_RATE}", Threshold()).minimum == 1:
        return
    was, now = regression_rule(before), regression_rule(after)
    if was != now and (
        freed := sum(was.covers(case.tags) and (now.most > 0 or not now.covers(case.tags)) for case in new.cases)
    ):
        limits_now = [REGRESSED_CASES] if now.most else sorted(tag + PASS_RATE for tag in now.exempt - was.exempt)
        whose = f"for {pluralize(freed, 'case')}"
        detail = f"{first_few_names(limits_now)} switches off the rule that any regression blocks, {whose}"
        yield change("threshold_changed", f"{detail}; `{REGRESSED_CASES}: {{maximum: 0}}` keeps it", True, after)


class CheckChanges:
    """`added` and `edited` hold, for a check, entries of the form `check` or `check:part`."""

    def __init__(self) -> None:
        self.changes: list[SuiteChange] = []
        self.added: dict[str, list[str]] = {}
        self.edited: dict[str, list[str]] = {}
        self.tightened: set[str] = set()  # edited in a way that needs no approval

    @classmethod
    def between(cls, old: Suite, new: Suite) -> "CheckChanges":
        self = cls()
        used = old.used_checks
        for name in old.checks | new.checks:
            before, after = old.checks.get(name), new.checks.get(name)
            if before and after:
                self.compare(name, before, after, name in used, new.inline.title(name))
            elif name not in old.inline and name not in new.inline:  # a case that loses it is listed by itself
                what = "added" if after else "removed"
                self.changes.append(change(f"check_{what}", f"the check `{name}` was {what}", False, name))
        for name in new.judged_checks if not alike(old.config.judge, new.config.judge) else ():
            self.edited.setdefault(name, []).append(name)
        self.tightened.update(name for name, rise in _minimum_rises(old, new).items() if rise > 0)
        return self

    def compare(self, name: str, old: Check, new: Check, is_used: bool, title: str) -> None:
        """Messages call it by its `title`."""
        if old.kind != new.kind:
            content = [(check.kind, check.settings, check.sources) for check in (old, new)]
            self.changes.append(change("check_changed", f"`{title}` is now another kind of check", is_used, content))
            self.edited[name] = [name]
            return
        before, after = _in_order(old.sources), _in_order(new.sources)
        for found in field_differences(old.settings, new.settings, ("checks", title)):
            only_moved = found.route[2:] == ("schema",) and bool(before) and alike(before, after)
            loosens = is_used and not only_moved and (found.loosens or getattr(old.settings, "negate", False))
            self.changes.append(change("check_changed", found.wording(), loosens, found.content))
            if len(found.route) > 3 and found.route[2] == old.parts_from:
                is_new = len(found.route) == 4 and found.old is ABSENT
                (self.added if is_new else self.edited).setdefault(name, []).append(f"{name}:{found.route[3]}")
            elif not only_moved:
                self.edited.setdefault(name, []).append(name)
                self.tightened.update([] if loosens or old.settings.advisory else [name])
        for kind in before | after:
            if kind == "contract" and before.get(kind) and after.get(kind):
                self._compare_contracts(name, title, old.sources[kind], new.sources[kind], is_used)
            elif not alike(*(both := (before.get(kind), after.get(kind)))):
                detail = f"the {kind} of the check `{title}` changed"
                subject = kind if kind != "code" else "custom_check" if old.function else "judge"
                self.changes.append(change(f"{subject}_changed", detail, is_used, title, both))
                self.edited.setdefault(name, []).append(name)

    def _compare_contracts(self, name: str, title: str, old: Any, new: Any, is_used: bool) -> None:
        """Only new rules and remarks are free: even a further write could back up a false claim of success."""
        for found in field_differences(_contract(old), _contract(new), ("checks", title, "contract")):
            is_new_rule = found.route[3] == "rules" and len(found.route) == 5 and found.old is ABSENT
            self.changes.append(change("contract_changed", found.wording(), is_used and not is_new_rule, found.content))
            entry = f"{name}:{found.route[4]}" if is_new_rule else name
            (self.added if is_new_rule else self.edited).setdefault(name, []).append(entry)


def _contract(source: Any) -> Contract:
    contract = convert(source, Contract)
    return structs.replace(contract, rules={name: rule or Rule() for name, rule in contract.rules.items()})


def _in_order(source: Any, key: str = "") -> Any:
    """In a schema, the order of `required` and `enum` says nothing."""
    if isinstance(source, dict) and key != "const":
        return {name: _in_order(value, name) for name, value in source.items()}
    if isinstance(source, list) and key != "const":
        return sorted(source, key=canonical) if key in ("required", "enum") else list(map(_in_order, source))
    return source
