"""The record of a run, as `decide` gets it: what it is for, its cases, and what it spent."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache

from msgspec.structs import replace

from evalveto import __version__
from evalveto.formats.case import question_of, today
from evalveto.formats.judge import moving_alias
from evalveto.formats.report import Run, RunInfo, Version
from evalveto.formats.results import CaseResult, Side, SideResult
from evalveto.metrics.ranking import relevant_grades
from evalveto.run.options import RunOptions
from evalveto.run.planner import Describe, Table
from evalveto.run.reach import Reach
from evalveto.run.replay import input_digest
from evalveto.run.retrieval.contexts import Contexts
from evalveto.suite.digests import suite_digests
from evalveto.suite.select import select
from evalveto.suite.stated import stated_in
from evalveto.workspace.checkout import candidate_checkout
from evalveto.workspace.git.committed import committed
from evalveto.workspace.session import Session

_MOST_MODELS = 20


def blank_run(session: Session, options: RunOptions) -> tuple[Run, list[int]]:
    """A run with no results yet, and the positions of the cases that it is for."""
    suite, proposal = session.suite, options.proposal
    positions, scope = select(suite, options.profile, options.tags, options.cases, options.shard)
    commit = session.commit or (session.repository.head() if session.repository else None)
    info = RunInfo(
        suite=session.suite_path,
        name=suite.config.suite.name,
        evalveto=__version__,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        scope=scope,
        replay=options.replay is not None,
        whole_answers=suite.config.report.include_raw_outputs,
        committed_case_files=_committed_case_files(session, commit),
        base_commit=proposal.base if proposal else None,
        digests=suite_digests(suite),
        notes=list(options.notes),
    )
    candidate = replace(candidate_checkout(session).version(commit), head_commit=proposal.head if proposal else None)
    blocks = not (proposal and proposal.is_approved)
    policy = replace(
        suite.policy(),
        suite_changes_block=blocks,
        excuses_lapses=not options.strict,
        inherited_blocks=options.on_branch,
    )
    return Run(info=info, policy=policy, candidate=candidate, closed=frozenset(suite.closed_ids)), positions


def _committed_case_files(session: Session, commit: str | None) -> list[str]:
    if not (session.repository and commit):
        return []
    files = {located.file for located in session.suite.located} - session.suite.closed_files
    return sorted(map(session.from_top, committed(session.repository, session.top, commit, files)))


def reviewed(run: Run, options: RunOptions) -> Run:
    """With what the guard says of the suite and of each result."""
    return options.proposal.review.marked(run) if options.proposal and options.proposal.review else run


def describer(session: Session, contexts: Contexts, reach: Reach) -> Describe:
    suite = session.suite
    day, stated = today(), stated_in(suite)
    from_top = cache(session.from_top)

    def describe(
        position: int, candidate: SideResult, baseline: SideResult | None, base: SideResult | None
    ) -> CaseResult:
        case, file, line = suite.located[position]
        return CaseResult(
            id=case.id,
            tags=case.tags,
            critical=case.critical,
            context_digest=case.context_digest if contexts.mode == "frozen" else None,
            candidate=candidate,
            baseline=baseline,
            base=base,
            reached=(reached := reach.reached(position)),
            graded_alike=bool(reached) and reach.is_graded_alike(position),
            answer_changed=bool(reached) and reach.answer_changed(position),
            position=position,
            file=from_top(file),
            line=line,
            input_digest=input_digest(case),
            input=question_of(case),
            labels=stated.published(suite.labels_of(case)),
            relevant=relevant_grades(case) if contexts.mode == "live" else None,
            quarantine=case.excuse(day),
            closed=file in suite.closed_files,
        )

    return describe


def with_models(version: Version, side: Side, table: Table) -> Version:
    answered = {attempt.model for call, attempt in table.results.items() if attempt.model and call.side == side}
    return replace(version, models=sorted(answered)[:_MOST_MODELS])


def alias_notes(version: Version) -> Sequence[str]:
    asked = version.parameters.get("model")
    return [
        f"The app's model `{model}` is a moving alias: pin a dated version, or it can change unseen."
        for model in filter(moving_alias, [asked] if isinstance(asked, str) else version.models[:3])
    ]
