"""Running each variant of an app as the candidate of a run with no baseline, on the working tree's suite."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from msgspec.structs import replace

from evalveto.call.model.swap import ModelSwap
from evalveto.core.errors import Incomplete, SuiteError
from evalveto.core.progress import Progress
from evalveto.core.rules import PROVIDER
from evalveto.core.wording import first_few_names
from evalveto.decide.report import build_report
from evalveto.decide.variants import VariantRun, fault_of, side_by_side
from evalveto.formats.app import Provider
from evalveto.formats.config import Config
from evalveto.formats.report import Reason
from evalveto.formats.variants import VariantsReport
from evalveto.metrics.prices import load_prices
from evalveto.run.evaluate import make_runs
from evalveto.run.options import RunOptions, StandIn
from evalveto.run.results import alias_notes
from evalveto.run.retrieval.contexts import default_mode
from evalveto.run.store import FolderStore
from evalveto.suite.validate.prompt import template_problems
from evalveto.workspace.checkout import candidate_checkout, commit_checkout
from evalveto.workspace.session import Session, open_session


class Variant(NamedTuple):
    kind: Literal["model", "prompt", "ref"]
    value: str

    @property
    def name(self) -> str:
        return "working tree" if self == WORKING_TREE else self.value

    def error(self, message: str) -> SuiteError:
        return SuiteError(f"--{self.kind} {self.value}: {message}")


WORKING_TREE = Variant("ref", ".")
_TELL_IT = "set `generation.model`, and have the app take it from `params`"


class _Plan(NamedTuple):
    variant: Variant
    config: Config
    swap: ModelSwap
    commit: str | None = None
    is_told: bool = False  # the config names the model, so the app need not be made to use it


class _Named(Progress):
    def __init__(self, progress: Progress, name: str) -> None:
        self.progress, self.name = progress, name

    def begin(self, doing: str, total: int = 0) -> None:
        self.progress.begin(f"{self.name}: {doing if total else 'Setting up'}", total)

    def advance(self) -> None:
        self.progress.advance()

    def end(self) -> None:
        self.progress.end()


def compare_variants(
    session: Session, variants: Sequence[Variant], options: RunOptions, progress: Progress
) -> VariantsReport:
    """A single variant is set beside the working tree as it is."""
    plans = [_plan(session, variant) for variant in ([WORKING_TREE] * (len(variants) == 1) + list(variants))]
    options = dataclasses.replace(
        options,
        store=options.store or FolderStore(session.scratch / "results"),  # through which the variants share replies
        retrieval=options.retrieval or default_mode(session.suite),
    )
    if session.suite.config.is_watched:  # loading the prices in the first variant's run would add to its latency
        load_prices()
    runs = [_run(session, plan, options, progress) for plan in plans]
    for one, other in combinations(zip(plans, runs, strict=True), 2):
        _check_that_they_differ(*one, *other)
    return side_by_side(runs)


def _plan(session: Session, variant: Variant) -> _Plan:
    """Whatever can be found wrong before anything is paid for."""
    config = session.suite.config
    config = replace(config, generation=replace(config.generation, confirm_attempts=0))
    plan = _Plan(variant, config, ModelSwap())
    if variant == WORKING_TREE:
        return plan
    if variant.kind == "ref":
        return plan._replace(commit=_commit(session, variant))
    if variant.kind == "prompt":
        return plan._replace(config=_with_prompt(session, config, variant))
    old, named, new = variant.value.rpartition("=")
    provider, _, name = new.partition(":")
    provider, new = (provider, name) if provider in get_args(Provider) and ":" in new else ("", new)
    if not new or (named and not old):
        raise variant.error("write NAME, or OLD=NEW for one of the app's several models")
    if config.app.prompt:
        if old:
            raise variant.error("an `app.prompt` has one model, so write only the new one")
        return _Plan(variant, _with_provider(_with_model(config, new), provider), ModelSwap(new), is_told=True)
    if provider:
        raise variant.error("only an `app.prompt` can change its provider; name a model of the app's own provider")
    given = config.generation.model_parameters().get("model")
    if isinstance(given, str) and old in ("", given):
        return _Plan(variant, _with_model(config, new), ModelSwap(new, given), is_told=True)
    if not config.is_watched:
        why = "the service is already running" if config.app.is_deployed else "`model_calls.watch` is off"
        raise variant.error(f"{why}, so its model can't be replaced; {_TELL_IT}")
    return plan._replace(swap=ModelSwap(new, old or None))


def _with_model(config: Config, model: str) -> Config:
    params = {name: value for name, value in config.generation.params.items() if name != "model"}
    return replace(config, generation=replace(config.generation, model=model, params=params))


def _with_provider(config: Config, provider: Any) -> Config:
    """One provider's address and key are not another's."""
    assert config.app.prompt
    prompt = replace(config.app.prompt, model=None)
    if provider not in ("", prompt.provider):
        prompt = replace(prompt, provider=provider, base_url=None, api_key_env=None, api_version=None)
    return replace(config, app=replace(config.app, prompt=prompt))


def _with_prompt(session: Session, config: Config, variant: Variant) -> Config:
    if not (prompt := config.app.prompt):
        raise variant.error("only an `app.prompt` has a prompt to replace; put the change on a branch, and use --ref")
    if not (file := Path(variant.value).resolve()).is_file():
        raise variant.error("there is no such file")
    prompt = replace(prompt, file=os.path.relpath(file, session.suite.root))
    shared = [*config.app.shared_files, str(file)]  # a draft may lie outside the repository
    config = replace(config, app=replace(config.app, prompt=prompt, shared_files=shared))
    if problems := list(template_problems(dataclasses.replace(session.suite, config=config))):
        raise SuiteError(*(one._replace(message=f"--prompt {variant.value}: {one.message}") for one in problems))
    return config


def _commit(session: Session, variant: Variant) -> str:
    if session.suite.config.app.is_deployed:
        raise variant.error("the service is already running, so no other commit of it can be called")
    if session.repository is None:
        raise variant.error("the app is not in a git repository")
    try:
        return session.repository.resolve(variant.value)
    except Incomplete as error:
        raise variant.error(error.detail) from None


def _run(outer: Session, plan: _Plan, options: RunOptions, progress: Progress) -> VariantRun:
    """In a session of its own, which hands its environment on to the next."""
    with open_session(outer.suite.path, environ=outer.environ) as session:
        session.suite.config = plan.config
        # A commit is set up as a baseline is: with its own `app` section and model parameters.
        checkout = commit_checkout(session, "baseline", plan.commit) if plan.commit else candidate_checkout(session)
        name = session.redactor.text(plan.variant.name)
        options = dataclasses.replace(options, stand_in=StandIn(checkout, plan.swap))
        (run,) = make_runs(session, options, _Named(progress, name))
        said = [note for note in run.info.notes if note not in alias_notes(run.candidate)]  # no baseline can drift here
        if plan.commit:
            run = replace(run, candidate=replace(checkout.version(plan.commit), models=run.candidate.models))
        faults = run.info.faults or ([Reason(PROVIDER, plan.swap.fault)] if plan.swap.fault else [])
        report = build_report([replace(run, info=replace(run.info, notes=said, faults=faults))], session.redactor)
        notes = [] if fault_of(report) else list(map(session.redactor.text, _swap_notes(plan)))
        return VariantRun(name, run, report, notes)


def _swap_notes(plan: _Plan) -> Iterator[str]:
    """Raises SuiteError where the model was not replaced."""
    swap, asked = plan.swap, sorted(plan.swap.asked)
    if swap.new is None:
        return
    if plan.is_told:
        if not (asked or plan.config.app.prompt):
            yield f"No request to a model was seen, so it is taken on trust that the app uses `{swap.new}` of `params`."
    elif not asked:
        remedy = f"{_TELL_IT}; or, if it is neither Python nor Node, set `model_calls.base_url_env`"
        raise plan.variant.error(f"no request to a model was seen, so none could be replaced; {remedy}")
    elif swap.old and swap.old not in asked:
        raise plan.variant.error(f"the app never asked for `{swap.old}`, only for {first_few_names(asked)}")
    elif not swap.replaced:
        yield f"`{swap.new}` is the model that the app asks for now."
    elif not swap.old and len(asked) > 1:
        remedy = f"To replace only one, write `--model {asked[0]}={swap.new}`."
        yield f"`{swap.new}` stood in for all of the app's models: {first_few_names(asked)}. {remedy}"


def _check_that_they_differ(plan: _Plan, run: VariantRun, other_plan: _Plan, other_run: VariantRun) -> None:
    """An app may ignore the model in its `params`, and a local server the one in the request."""
    plans, runs = (plan, other_plan), (run, other_run)
    if any(one.variant.kind != "model" and one.variant != WORKING_TREE for one in plans):
        return
    if any(fault_of(one.report) for one in runs):
        return
    grades = [[attempt.checks for case in one.run.cases for attempt in case.candidate.attempts] for one in runs]
    answered, other_answered = (one.report.candidate.models for one in runs)
    look_alike = answered == other_answered and grades[0] == grades[1]
    both = f"`{run.name}` and `{other_run.name}`"
    if any(one.swap.replaced for one in plans) or plan.config.app.prompt:
        differed = any(one.swap.replaced for one in plans) or plan.swap.asked != other_plan.swap.asked
        # Only the last request of an answer says which model it was, and the app's own word may not know of ours.
        is_known = answered and not plan.config.app.reply.model and all(len(one.swap.asked) == 1 for one in plans)
        if differed and look_alike and is_known:
            raise SuiteError(f"--model: the provider answered both {both} with {first_few_names(answered)}")
    elif len({str(one.config.generation.model_parameters().get("model")) for one in plans}) > 1:
        ignored = f"--model: the app got another `generation.model` for each of {both}, but"
        if (asked := sorted(plan.swap.asked)) and plan.swap.asked == other_plan.swap.asked:
            raise SuiteError(
                f"{ignored} asked for {first_few_names(asked)} both times; write `--model {asked[0]}=NAME`"
            )
        if not asked and look_alike:
            raise SuiteError(f"{ignored} no request to a model was seen, and nothing shows that it used them")
