"""Which commits and cases an event is judged on."""

from evalveto.action.step import Step
from evalveto.core.errors import SuiteError
from evalveto.engine.guard import Guard
from evalveto.engine.plan import Baseline, accepted_baseline
from evalveto.engine.session import Session
from evalveto.formats.config import FULL_PROFILE, QUICK_PROFILE

_PRIVILEGED_EVENTS = ("pull_request_target", "workflow_run")


def refuse_forks_with_secrets(step: Step) -> None:
    if step.event.from_fork and step.event.name in _PRIVILEGED_EVENTS:
        raise SuiteError(
            f"evalveto won't run a fork's code under {step.event.name}, which would hand it this repository's secrets; "
            "run it on pull_request, and post the comment with `mode: comment`"
        )


def base_commit(step: Step, session: Session) -> str | None:
    """For a pull request or the queue. Refuses a checkout of other code than theirs, which would pass unchecked."""
    event, repository = step.event, session.repository
    if event.base_sha is None:
        return None
    if repository is None or (head := repository.head()) is None:
        raise SuiteError("the workspace is not a git repository; run actions/checkout before this step")
    parents = repository.parents(head)
    if len(parents) == 2 and parents[1] == event.head_sha:
        return parents[0]  # what it was really merged into; the payload's base may be older
    # Under pull_request_target, the event's own commit is the default branch's.
    if head == event.head_sha or (head == step.env.get("GITHUB_SHA") and event.name != "pull_request_target"):
        return event.base_sha
    raise SuiteError(
        f"the checkout holds {head[:7]}, which is not this pull request; "
        "run on pull_request, and give actions/checkout no `ref`"
    )


def asks_for_full(step: Step) -> bool:
    return step.event.is_pull and step.inputs.full_label.lower() in step.live_labels()


def usual_profile(step: Step, session: Session, guard: Guard | None) -> str:
    if step.inputs.profile or not (guard and step.event.is_pull):
        return step.inputs.profile or FULL_PROFILE
    # A pull request can't narrow its own run by bringing the first quick profile.
    configs = filter(None, (session.suite.config, guard.base_config))
    return QUICK_PROFILE if all(QUICK_PROFILE in config.profiles for config in configs) else FULL_PROFILE


def baseline(step: Step, session: Session, base: str | None, held_to: Guard | None) -> Baseline | None:
    """With `held_to`, the accepted commit is the base branch's and not the candidate's own."""
    if step.inputs.baseline_ref:
        return Baseline(step.inputs.baseline_ref, "option")
    if held_to and held_to.base_accepted:
        return Baseline(held_to.base_accepted.commit, "accepted", held_to.base_accepted)
    own = None if held_to else accepted_baseline(session)
    return own or (Baseline(base, "base") if base else None)
