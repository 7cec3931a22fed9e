"""Streams that stopped early. In a format with no end of its own, only the service's other streams show that."""

from collections.abc import Mapping

from evalveto.call.app import RunningApp
from evalveto.call.targets.base import Call
from evalveto.formats.results import Side
from evalveto.run.planner import Table


def _mostly_closes(app: RunningApp) -> bool:
    planned = [is_closed for call, is_closed in app.streams.items() if call.purpose == "planned"]
    return any(planned) and 2 * sum(planned) >= len(planned)


def settle_unclosed(apps: Mapping[Side, RunningApp], table: Table) -> list[Call]:
    """Takes the calls that are due again out of the table: those that were graded on part of a stream."""
    unclosed = [call for app in apps.values() for call, is_closed in app.streams.items() if not is_closed]
    if not unclosed:
        return []
    closing = {side for side, app in apps.items() if _mostly_closes(app)}
    # Some of a service's routes may never send one, such as that for a canned answer.
    planned = {(call.side, call.case) for call in unclosed if call.purpose == "planned"}
    alike = {case for side, case in planned if side == "candidate" and ("baseline", case) in planned}
    cut = [call for call in unclosed if call.case not in alike and call.case not in apps[call.side].must_close]
    cut = [call for call in cut if closing & {call.side, "baseline"}]
    # A cached result doesn't tell how its stream ended.
    twins = {Call("baseline", call.case, 0) for call in cut or [min(unclosed)]}
    if not (again := [twin for twin in twins if twin in table.results and table.results[twin].cached]):
        again = [call for call in cut if call in table.results]
        for call in cut:
            apps[call.side].must_close.add(call.case)
    for call in again:
        del table.results[call]
    return again
