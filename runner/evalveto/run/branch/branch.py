"""A run of a branch itself. It is blocked while the branch holds a regression that no one approved."""

import dataclasses
from collections import defaultdict

from msgspec.structs import replace

from evalveto.core.progress import Progress
from evalveto.core.rules import DECLINE, LOAD, PAIRWISE
from evalveto.decide.verdict import compare, decide
from evalveto.formats.config import ABSOLUTE
from evalveto.formats.report import Report, Run
from evalveto.formats.results import CaseResult, CommitRange
from evalveto.run.branch.ledger import Entry, Ledger, key_of
from evalveto.run.branch.look_back import LookBack
from evalveto.run.branch.merges import Merges, Pulls
from evalveto.run.branch.search import Search
from evalveto.run.change import UNCHANGED, with_review
from evalveto.run.options import Proposal, RunOptions, with_baseline
from evalveto.workspace.session import Session


class Branch:
    def __init__(
        self, session: Session, options: RunOptions, pulls: Pulls, accepted: str | None, before: str | None
    ) -> None:
        """`before` is where a push found the branch."""
        assert session.repository
        repository, head = session.repository, session.repository.head() or ""
        self.session, self.head = session, head
        self.before = repository.find(before) if before and before != head else None  # a forced push may lose it
        self.merges = Merges(session, pulls, head, accepted)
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
        if (
            self.before
            and is_unchanged
            and (last.passed if last else not any(self.merges.unchecked(self.before, None)))
        ):
            return dataclasses.replace(options, not_run=UNCHANGED)
        return options

    def _base_by_history(self) -> str | None:
        """An approval without a size excuses whatever the base has, so the base must hold nothing unapproved."""
        approved = self.merges.last_unmeasured()
        if (
            not approved
            or approved == self.head
            or (self.before and not any(self.merges.unchecked(self.before, approved)))
        ):
            return self.before
        return approved

    def settle(self, run: Run, progress: Progress) -> Run:
        """With the merged pull requests' approvals, and each other regression beside its last good commit."""
        if run.info.faults or not (run.baseline and run.baseline.commit) or self._is_spotless(run):
            return run
        baseline, looks = run.baseline.commit, LookBack(self.session, self.options, progress, run)
        search = Search(run, self.merges, looks, self.last, self.before)
        base = run.info.base_commit or baseline
        if not (any(case.base for case in run.cases) or self.merges.is_same(baseline, base)):  # it could not run
            base = baseline
        if run.baseline.source != "record":  # else no older code can run
            run = search.with_older_bases(baseline)

        groups: dict[CommitRange, list[CaseResult]] = defaultdict(list)
        own, inherited = search.span(base, self.head), []
        for case in compare(run).cases:
            if case.change == "regressed":
                groups[case.regressed_in or search.known(case) or own].append(case)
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
            standing_steps=self.merges.steps(baseline) if self._may_have_moved(baseline) else {},
            steps_since_base=self.merges.steps(base) if base != self.before else {},
            approved_by=approvals[0].approved_by if approvals else None,
            approved_regressions=sorted(allowed),
            approved_limits=sorted(set(rules) - {DECLINE}),
            approved_decline=DECLINE in rules,
        )
        return looks.added_to(replace(run, policy=policy, cases=cases, suite_changes=changes))

    def _may_have_moved(self, baseline: str) -> bool:
        """An approved step that was taken back must not cover a new one."""
        if self.before:
            return not self.merges.is_same(baseline, self.before)
        return not self.last or self.last.since == self.last.commit

    def _is_spotless(self, run: Run) -> bool:
        """Then history has no bearing on it, and nothing need be fetched."""
        if (self.last and self.last.broken) or any(change.loosens for change in run.suite_changes):
            return False
        return all(case.candidate.always_passed for case in run.cases) and decide(run, compare(run)).outcome == "passed"

    def remember(self, report: Report) -> None:
        if not (self.before and self.options.proposal) or report.run.faults:
            return
        if report.verdict == "incomplete" and not report.run.scope.shard:
            return
        broken = self.last.broken if report.run.not_run and self.last else self.broken
        since = self.options.proposal.base if any(map(_blames_no_case, report.parts)) else self.head
        self.ledger.add(Entry(self.head, report.verdict == "passed", since, broken))


def _blames_no_case(report: Report) -> bool:
    limits = {gate.rule for gate in report.gates if gate.status == "failed" and gate.kind not in ABSOLUTE}
    return any(r.rule in (DECLINE, PAIRWISE, LOAD) or (r.rule in limits and not r.cases) for r in report.reasons)
