"""From the runner's variables to an exit code."""

from collections.abc import Mapping

from evalveto.action.comment_mode import comment
from evalveto.action.event import read_event
from evalveto.action.merge_mode import merge
from evalveto.action.run_mode import run
from evalveto.action.step import Step
from evalveto.action.trouble import SUITE_ERROR, tell_trouble
from evalveto.action.workspace_files import remove_stale_reports
from evalveto.core.errors import Incomplete, Problem, SuiteError, own_fault
from evalveto.core.rules import INTERRUPTED, OWN_FAULT

_MODES = {"run": run, "merge": merge, "comment": comment}


def perform(env: Mapping[str, str]) -> int:
    step = Step(env)
    try:
        step.event = read_event(env)
        if step.inputs.mode != "comment":
            remove_stale_reports(step)
        step.inputs.check()
        return _MODES[step.inputs.mode](step)
    except SuiteError as error:
        tell_trouble(step, SUITE_ERROR, error.problems)
        return 2
    except Incomplete as stop:
        tell_trouble(step, stop.rule, [Problem(stop.detail)])
    except KeyboardInterrupt:
        tell_trouble(step, INTERRUPTED, [Problem("the step was stopped by a signal")])
    except Exception as error:
        tell_trouble(step, OWN_FAULT, [Problem(own_fault(error))])
    return 3
