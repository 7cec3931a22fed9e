"""A run of a branch itself. It is blocked while the branch holds a regression that no one approved."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

from msgspec.structs import replace

from evalveto.core.progress import Progress
from evalveto.core.rules import BASELINE, DECLINE, LOAD, PAIRWISE
from evalveto.core.wording import pluralize
from evalveto.decide.faults import fails_at_best
from evalveto.decide.verdict import compare, decide
from evalveto.formats.config import ABSOLUTE
from evalveto.formats.report import Reason, Report, Run
from evalveto.formats.results import CaseResult, CommitRange
from evalveto.run.branch.ledger import Entry, Ledger, key_of
from evalveto.run.branch.look_back import LookBack
from evalveto.run.branch.merges import Merges, Pulls
from evalveto.run.change import UNCHANGED, with_review
from evalveto.run.drift import has_the_same_app
from evalveto.run.options import Proposal, RunOptions, with_baseline
from evalveto.workspace.session import Session

_MOST_LOOKS = 20  # at earlier commits, where the ledger doesn't tell


class Branch:
    def __init__(
        self, session: Session, options: RunOptions, pulls: Pulls, accepted: str | None, before: str | None
    ) -> None:
        """`before` is where a push found the branch."""
        assert session.repository
        repository, head = session.repository, session.repository.head() or ""
        self.session, self.repository, self.head, self.accepted = session, repository, head, accepted
        self.before = repository.find(before) if before and before != head else None  # a forced push may lose it
        self.merges = Merges(repository, pulls, head, accepted)
        self.ledger = Ledger(options.store, session.suite_path, accepted, options.profile, options.shard)
        self.last = self.ledger.nearest(self.before or head, lambda: self.merges.line[1:])
        self.broken: dict[str, CommitRange] = {}
        options = dataclasses.replace(options, settle=self.settle, on_branch=True)
        self.options = self._with_base(options)

    def _with_base(self, options: RunOptions) -> RunOptions:
        """A push is judged as a change that is already in."""
        last = self.last if self.last and self.last.commit == self.before and not options.shard else None
        if not (base := last.since if last else self._base_by_history()):
            return with_baseline(self.session, options)
        options = with_review(self.session, dataclasses.replace(options, proposal=Proposal(base, is_approved=True)))
        options = with_baseline(self.session, options)
        is_unchanged = options.proposal and options.proposal.review and options.proposal.review.unchanged_app
        # Skipping a run must not turn a red branch green.
        if self.before and is_unchanged and (last.passed if last else not any(self._unchecked(self.before, None))):
            return dataclasses.replace(options, not_run=UNCHANGED)
        return options

    def _base_by_history(self) -> str | None:
        """An approval without a size excuses whatever the base has, so the base must hold nothing unapproved."""
        approved = self.merges.last_unmeasured()
        if not approved or approved == self.head or (self.before and not any(self._unchecked(self.before, approved))):
            return self.before
        return approved

    def _unchecked(self, newest: str, after: str | None) -> Iterator[str]:
        """The commits that changed the app, and not through a pull request whose check passed."""
        session, repository = self.session, self.repository
        line = self.merges.after(after)
        for commit in line[line.index(newest) :] if newest in line else ():
            parents = repository.parents(commit)
            if not parents or (not self.accepted and repository.read(parents[0], session.suite_path) is None):
                return  # the suite begins here
            if not (self._is_same(parents[0], commit) or self.merges.was_checked(commit)):
                yield commit

    def _is_same(self, old: str, new: str) -> bool:
        return has_the_same_app(self.session, old, new, self.session.suite.config)

    def settle(self, run: Run, progress: Progress) -> Run:
        """With the merged pull requests' approvals, and each other regression beside its last good commit."""
        if run.info.faults or not (run.baseline and run.baseline.commit) or self._is_spotless(run):
            return run
        baseline, looks = run.baseline.commit, LookBack(self.session, self.options, progress, run)
        base = run.info.base_commit or baseline
        if not (any(case.base for case in run.cases) or self._is_same(baseline, base)):  # it could not run
            base = baseline
        if run.baseline.source != "record":  # else no older code can run
            run = self._with_older_bases(run, baseline, looks)

        groups: dict[CommitRange, list[CaseResult]] = defaultdict(list)
        own, inherited = self._span(run, base, self.head), []
        for case in compare(run).cases:
            if case.change == "regressed":
                groups[case.regressed_in or self._known(run, case) or own].append(case)
            elif case.change == "inherited":
                inherited.append(case)
        allowed = {name for span, cases in groups.items() for name in self.merges.allowed(cases, span.good, span.bad)}
        spans = {case.id: span for span, cases in groups.items() for case in cases if case.id not in allowed}
        cases = [replace(c, regressed_in=spans.get(c.id)) if c.regressed_in or c.id in spans else c for c in run.cases]
        self.broken |= {key_of(run, case): case.regressed_in for case in cases if case.regressed_in}

        rules, changes = self.merges.unmeasured_rules(run, base), self.merges.approved_changes(run, base)
        if base == self.before:  # else their sizes count
            rules += self.merges.steps(base)
        is_used = allowed or rules or any(change.approved for change in changes)
        approvals = list(self.merges.approvals(base).values()) if is_used else []
        policy = replace(
            run.policy,
            was_checked=bool(self.before) and self.merges.was_checked(self.head),
            standing_regressions=sorted(self.merges.allowed(inherited, baseline, self.head)),
            standing_limits=self.merges.unmeasured_rules(run, baseline),
            standing_steps=self.merges.steps(baseline) if self._may_have_moved(run, baseline) else {},
            steps_since_base=self.merges.steps(base) if base != self.before else {},
            approved_by=approvals[0].approved_by if approvals else None,
            approved_regressions=sorted(allowed),
            approved_limits=sorted(set(rules) - {DECLINE}),
            approved_decline=DECLINE in rules,
        )
        return looks.added_to(replace(run, policy=policy, cases=cases, suite_changes=changes))

    def _may_have_moved(self, run: Run, baseline: str) -> bool:
        """An approved step that was taken back must not cover a new one."""
        if self.before:
            return not self._is_same(baseline, self.before)
        return not self.last or self.last.since == self.last.commit

    def _is_spotless(self, run: Run) -> bool:
        """Then history has no bearing on it, and nothing need be fetched."""
        if (self.last and self.last.broken) or any(change.loosens for change in run.suite_changes):
            return False
        return all(case.candidate.always_passed for case in run.cases) and decide(run, compare(run)).outcome == "passed"

    def _known(self, run: Run, case: CaseResult) -> CommitRange | None:
        return self.last.broken.get(key_of(run, case)) if self.last else None

    def _span(self, run: Run, good: str, bad: str) -> CommitRange:
        if self.repository.parents(bad)[:1] == [good]:
            return CommitRange(good, bad, "named")
        is_behind = good == self.accepted or good in self.merges.line  # not after a forced push
        runs = not (run.baseline and run.baseline.source == "record")
        return CommitRange(good, bad, "bisect" if is_behind and runs else "untraceable")

    def _with_older_bases(self, run: Run, baseline: str, looks: LookBack) -> Run:
        """For the cases that this push didn't break. The baseline fails one too if it was fixed and broken again."""
        known: dict[CommitRange, list[CaseResult]] = defaultdict(list)
        failing: dict[str, CaseResult] = {}
        for case in compare(run).cases:
            is_told = case.change == "regressed"
            if span := self._known(run, case):
                known[span] += [] if is_told else [case]
            elif fails_at_best(case) and not (is_told and self.before):
                failing[case.id] = case
        found: dict[str, CaseResult] = {}
        notes, faults = [], []

        def look(span: CommitRange, cases: Sequence[CaseResult], is_known: bool = False) -> bool:
            regressed = looks.regressed_since(span.good, cases, is_known) if cases else []
            allowed = self.merges.allowed(regressed or (), span.good, span.bad)
            for case in regressed or ():
                failing.pop(case.id, None)
                if case.id not in allowed:
                    found[case.id] = replace(case, regressed_in=span)
            return regressed is not None

        for span, cases in known.items():
            if not look(span, cases, is_known=True):
                detail = (
                    f"{pluralize(len(cases), 'case')} that regressed after `{span.good[:7]}` can't be compared with "
                    "that commit any more; fix them, or accept a new baseline"
                )
                faults.append(Reason(BASELINE, detail))

        bad = self.before or self.head
        for number, good in enumerate(self._suspects(run, baseline) if failing else ()):
            if not failing or looks.faults:
                break
            if number == _MOST_LOOKS or looks.is_spent:
                notes.append(
                    f"The cache has no record of this branch, and the search for what broke the failing cases stopped "
                    f"at `{good[:7]}`. A fix that was undone before that commit goes unseen."
                )
                break
            if look(self._span(run, good, self.head if good == bad else bad), list(failing.values())):
                bad = good
        worse = [case for case in failing.values() if _may_be_inherited(case)]
        allowed = self.merges.allowed(worse, baseline, bad)
        if worse := [case for case in worse if case.id not in allowed]:
            look(self._span(run, baseline, bad), worse)

        info = replace(run.info, notes=[*run.info.notes, *notes], faults=faults)
        return replace(run, info=info, cases=[found.get(case.id, case) for case in run.cases])

    def _suspects(self, run: Run, baseline: str) -> Iterator[str]:
        """The commits at which a failing case may have passed without the ledger's knowing, the latest first."""
        newest, known = self.before or self.head, self.last.commit if self.last else None
        unchecked = self._unchecked(newest, known) if known != newest else ()
        parents = (self.repository.parents(commit)[0] for commit in unchecked)
        compared = {None, self.head, run.info.base_commit, baseline}
        for commit in chain([newest], parents, [known]):
            if commit and commit not in compared:
                compared.add(commit)
                yield commit

    def remember(self, report: Report) -> None:
        if not (self.before and self.options.proposal) or report.run.faults:
            return
        if report.verdict == "incomplete" and not report.run.scope.shard:
            return
        broken = self.last.broken if report.run.not_run and self.last else self.broken
        since = self.options.proposal.base if any(map(_blames_no_case, report.parts)) else self.head
        self.ledger.add(Entry(self.head, report.verdict == "passed", since, broken))


def _may_be_inherited(case: CaseResult) -> bool:
    """A case that a push didn't reach gets too few runs to show it, where the baseline wavers."""
    if not (case.base and case.baseline) or case.change == "regressed":
        return False
    now, then = (any(run.status == "passed" for run in side.runs) for side in (case.candidate, case.baseline))
    return case.change == "inherited" or (then and not now)


def _blames_no_case(report: Report) -> bool:
    limits = {gate.rule for gate in report.gates if gate.status == "failed" and gate.kind not in ABSOLUTE}
    return any(r.rule in (DECLINE, PAIRWISE, LOAD) or (r.rule in limits and not r.cases) for r in report.reasons)
