"""What must hold of the cases, taken together and with their checks."""

import re
from collections import Counter
from collections.abc import Iterator

from evalveto.checks.inline import INLINE_KINDS
from evalveto.checks.registry import KINDS
from evalveto.core.errors import Problem, nearest
from evalveto.core.files import display_path
from evalveto.core.wording import first_few_names
from evalveto.formats.case import UNWRITTEN_CHECK, Case
from evalveto.readers.cases import FAULTY_CHECK, Located
from evalveto.suite.model import Suite, check_names, turn_cases

_MOST_PROBLEMS = 200
_MOST_ALIKE = 20


def case_problems(suite: Suite) -> Iterator[Problem]:
    seen: dict[str, Located] = {}
    found: Counter[str] = Counter()
    for located in suite.located:
        case, file, _ = located
        messages = _faults(case, suite)
        if (first := seen.setdefault(case.id, located)) is not located:
            messages.append(
                f"its id is already used at {display_path(first.file)}:{first.line}; give each case its own"
            )
        for message in messages:
            found[message] += 1
            if found[message] <= _MOST_ALIKE:
                yield suite.problem(message, located)
        if (found and found.total() > _MOST_PROBLEMS * _MOST_ALIKE) or len(found) > _MOST_PROBLEMS:
            yield Problem("further problems are not listed", display_path(file))
            return
    for message, times in found.items():
        if times > _MOST_ALIKE:
            yield Problem(f"{times - _MOST_ALIKE:,} more cases: {message}")


def _faults(case: Case, suite: Suite) -> list[str]:
    faults = []
    decides = bool(suite.pairwise and not suite.pairwise.settings.advisory)
    for turn in turn_cases(case):
        for name in turn.checks:
            if check := suite.checks.get(name):
                decides = decides or not check.settings.advisory
                if lack := check.lacks(turn):
                    faults.append(f"`{suite.inline.title(name)}` has nothing to check: {lack}")
                continue
            decides = True  # it has its own error, here or in the config
            if name in (FAULTY_CHECK, *suite.config.suite.default_checks) or name in suite.known_checks:
                continue
            if name == UNWRITTEN_CHECK:
                faults.append(f"it is still a draft; in `checks`, put what its answer must keep in place of `{name}`")
            elif (kind := re.split(r"[:=(]", name)[0].strip("{}\"' ")) in INLINE_KINDS:
                form = f'["json_only", {{"{kind}": VALUE}}]'
                faults.append(f"`{kind}` is followed by no value that can be read; write `checks` like {form}")
            else:
                faults.append(f"unknown check `{name}`{nearest(name, suite.known_checks)}")
    if not decides:
        faults.append("it has no check that decides; name some in `checks`, or set suite.default_checks")
    return faults


def _has_unread_expected(case: Case, suite: Suite) -> bool:
    for turn in turn_cases(case):
        checks = map(suite.checks.get, turn.checks)  # an unknown one has its own error
        if turn.expected not in (None, "", {}) and not any(not one or one.reads_expected(turn) for one in checks):
            return not suite.labels_of(turn)  # the scores of classes read those
    return False


def unread_expectations(suite: Suite) -> Iterator[Problem]:
    shown = (case for case, file, _ in suite.located if file not in suite.closed_files)
    if ids := [case.id for case in shown if _has_unread_expected(case, suite)]:
        remedy = "add one that does to `checks`, such as `expected_fields` or `equals`"
        yield suite.problem(f"no check reads the `expected` of {first_few_names(ids)}; {remedy}")
    read_by = {path: name for name, kind in KINDS.items() for path in kind.reads}
    for path, reader in read_by.items():
        field, _, inner = path.partition(".")
        unset = getattr(Case(), field)
        readers = {name for name, check in suite.checks.items() if path in check.reads}
        ids = [
            case.id
            for case, file, _ in suite.located
            if (given := getattr(case, field)) != unset and (not inner or getattr(given, inner))
            if file not in suite.closed_files and readers.isdisjoint(check_names(case))
        ]
        if ids:
            message = f"no built-in check reads the `{path}` of {first_few_names(ids)}; add `{reader}` to `checks`"
            yield suite.problem(message)
