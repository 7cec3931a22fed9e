"""A step that ends without a report says so everywhere, so that no earlier green comment stays."""

import json
import os
from collections.abc import Sequence

from evalveto.action.approvals import Approvals
from evalveto.action.comment import closing, post
from evalveto.action.deliver import tell_runner
from evalveto.action.record import Listing
from evalveto.action.step import Step
from evalveto.core.errors import Problem
from evalveto.core.wording import some, unmarked
from evalveto.present.escape import prose
from evalveto.redact.free_text import Sieve
from evalveto.redact.text import short_text

SUITE_ERROR = "suite_error"
_MOST_SHOWN, _MOST_LOGGED = 20, 200


def tell_trouble(step: Step, rule: str, problems: Sequence[Problem]) -> None:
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
    listing = some(lines, _MOST_SHOWN, "\n")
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
    if step.inputs.comments:
        approvals = Approvals(step)
        post(approvals, approvals.look(), Listing(step.event.head_sha), text)
