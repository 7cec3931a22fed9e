"""What must hold of the cases, taken together and with their checks."""

from collections import Counter
from collections.abc import Iterator

from evalveto.core.errors import Problem, nearest
from evalveto.core.files import shown
from evalveto.formats.case import Case
from evalveto.readers.cases import Located
from evalveto.suite.model import Suite, turn_cases

_MOST_PROBLEMS = 200


def case_problems(suite: Suite) -> Iterator[Problem]:
    seen: dict[str, Located] = {}
    found: Counter[str] = Counter()
    for located in suite.located:
        case, file, line = located
        messages = _faults(case, suite)
        if (first := seen.setdefault(case.id, located)) is not located:
            messages.append(f"its id is already used at {shown(first.file)}:{first.line}; give each case its own")
        for message in messages:
            found[message] += 1
            if found[message] <= 20:
                yield Problem(
                    f"{'a closed case' if file in suite.closed_files else f'case `{case.id}`'}: {message}",
                    shown(file),
                    line,
                )
        if (found and found.total() > _MOST_PROBLEMS * 20) or len(found) > _MOST_PROBLEMS:
            yield Problem("further problems are not listed", shown(file))
            return
    yield from (Problem(f"{times - 20:,} more cases: {message}") for message, times in found.items() if times > 20)


def _faults(case: Case, suite: Suite) -> list[str]:
    faults = []
    decides = False
    for turn in turn_cases(case):
        for name in turn.checks:
            if check := suite.checks.get(name):
                decides = decides or not check.settings.advisory
                if lack := check.lacks(turn):
                    faults.append(f"`{name}` has nothing to check: {lack}")
                continue
            decides = True  # it has its own error, here or in the config
            if name not in suite.known_checks and name not in suite.config.suite.default_checks:
                faults.append(f"unknown check `{name}`{nearest(name, suite.known_checks)}")
    if not decides:
        faults.append("it has no check that decides; name some in `checks`, or set suite.default_checks")
    return faults
