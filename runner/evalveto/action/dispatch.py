"""From the runner's variables to an exit code. A step that ends without a report says so everywhere."""

import json
import os
from collections.abc import Mapping, Sequence

from evalveto.action.approvals import Approvals
from evalveto.action.comment_mode import comment
from evalveto.action.deliver import closing, post, remove_stale_reports, tell_runner
from evalveto.action.merge_mode import merge
from evalveto.action.run_mode import run
from evalveto.action.step import ActionStep, read_event
from evalveto.core.errors import Incomplete, Problem, SuiteError, own_fault
from evalveto.core.rules import INTERRUPTED, OWN_FAULT
from evalveto.core.wording import first_few, unmarked
from evalveto.decide.approval import Listing
from evalveto.present.escape import prose
from evalveto.redact.free_text import Sieve
from evalveto.redact.redactor import short_text


def propose(step: ActionStep) -> int:
    from evalveto.action import accept_mode  # a check has no need of all that it imports

    return accept_mode.propose(step)


_MODES = {"run": run, "merge": merge, "comment": comment, "accept": propose}


def perform(env: Mapping[str, str]) -> int:
    step = ActionStep(env)
    try:
        step.event = read_event(env)
        if step.inputs.mode != "comment":
            remove_stale_reports(step)
        step.inputs.check()
        try:
            return _MODES[step.inputs.mode](step)
        finally:
            step.finish_requests()
    except SuiteError as error:
        report_failure(step, SUITE_ERROR, error.problems)
        return 2
    except Incomplete as stop:
        report_failure(step, stop.rule, [Problem(stop.detail)])
    except KeyboardInterrupt:
        report_failure(step, INTERRUPTED, [Problem("the step was stopped by a signal")])
    except Exception as error:
        report_failure(step, OWN_FAULT, [Problem(own_fault(error))])
    return 3


SUITE_ERROR = "suite_error"
_MOST_SHOWN, _MOST_LOGGED = 20, 200


def report_failure(step: ActionStep, rule: str, problems: Sequence[Problem]) -> None:
    is_error = rule == SUITE_ERROR
    title = "Evals not run: the suite or the workflow has an error" if is_error else "Evals incomplete"
    # A suite's error comes before any answer. Anything else may quote one, and no config says here that it may.
    sift = str if is_error else Sieve(step.redactor).message
    problems = [problem._replace(message=unmarked(step.redactor.text(sift(problem.message)))) for problem in problems]
    for problem in problems[:_MOST_LOGGED]:
        step.log(f"error: {problem}")
        file = problem.file and os.path.relpath(problem.file, step.workspace)
        step.annotate("error", problem.message, title, file, problem.line)
    lines = [f"- {prose(short_text(str(problem), step.redactor))}" for problem in problems[:_MOST_SHOWN]]
    lines += [""] * (len(problems) - len(lines))  # only counted
    listing = first_few(lines, _MOST_SHOWN, "\n")
    text = f"## ⚠️ {title}\n\n{listing}\n\nNothing was checked. [The log]({step.run_url()})\n{closing(step)}"
    outputs = {
        "verdict": "incomplete",
        "regressed": "[]",
        "critical-vetoes": "[]",
        "change-id": step.event.head_sha or step.env.get("GITHUB_SHA", ""),
        "gate": step.inputs.suite,
        "blocking-reason": rule,
        "next-actions": json.dumps(["fix the suite or the workflow" if is_error else "remove the cause"]),
    }
    tell_runner(step, outputs, text)
    if step.inputs.comments and step.inputs.mode != "accept":  # that would overwrite the check's own
        approvals = Approvals(step)
        post(approvals, approvals.look(), Listing(step.event.head_sha), text)
