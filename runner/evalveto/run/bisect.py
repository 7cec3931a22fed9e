"""Finding the commit that broke a case. Each step is a run of one commit beside another, on the session's suite."""

import dataclasses
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Literal

from msgspec.structs import replace

from evalveto.call.model.swap import UNKNOWN_MODEL, ModelSwap
from evalveto.core.errors import Incomplete, SuiteError
from evalveto.core.progress import Progress
from evalveto.core.rules import BASELINE, ENVIRONMENT
from evalveto.decide.faults import lacks_result, open_faults
from evalveto.decide.report import build_report
from evalveto.formats.report import Report, Run
from evalveto.formats.results import CaseResult
from evalveto.run.evaluate import make_runs
from evalveto.run.options import RunOptions, StandIn
from evalveto.run.retrieval.contexts import default_mode
from evalveto.run.store import FolderStore
from evalveto.suite.select import select
from evalveto.workspace.checkout import commit_checkout
from evalveto.workspace.git.history import History
from evalveto.workspace.session import Baseline, Session

# Planned and confirming runs. The gate's own few would often miss a case that fails only now and then.
_STEADY, _NOISY = (3, 6), (12, 16)
_MOST_TRIED = 40  # commits, in looking for one where the case passes, and again in each line that is narrowed


@dataclass
class Bisection:
    """All of it is redacted."""

    # `passes`: at the newest commit. `always`: it fares no better at any commit that was tried.
    # `earliest`: nor at the one suspect, before which no commit runs. `parted`: it does only at `before`, which the
    # newest commit doesn't descend from.
    outcome: Literal["found", "passes", "always", "earliest", "parted", "unclear"]
    head: str
    report: Report  # the suspect's beside `before`; without a suspect, the newest commit's
    suspects: dict[str, str] = field(default_factory=dict)  # subjects by commit, oldest first; one if it is `found`
    before: str | None = None
    oldest: str | None = None  # where the search ended, if not at the first commit
    lacking: dict[str, str] = field(default_factory=dict)  # with `parted`: what only `before` has, as `suspects`
    skipped: dict[str, str] = field(default_factory=dict)  # why, by commit
    tried: int = 0
    untried: int = 0  # with `always`
    model_calls: int = 0

    @property
    def commit(self) -> str | None:
        return next(iter(self.suspects)) if self.outcome == "found" else None


def bisect(session: Session, case: str, good: str | None, options: RunOptions, progress: Progress) -> Bisection:
    """Between `good`, or else the first commit, and the session's own. Raises Incomplete on an outage.

    Of the options, it takes the interpreter, the concurrency and the retrieval mode.
    """
    select(session.suite, ids=[case])
    repository = session.repository
    if not (repository and (head := session.commit or repository.head())):
        raise SuiteError("there are no commits to search: the app is not in a git repository that has any")
    if session.suite.config.app.is_deployed:
        raise SuiteError("the service is already running, so no other commit of it can be called; set `app.http.start`")
    history = History(repository)
    search = _Search(_Runs(session, case, options, progress), history, head)
    found = search.result(good and repository.resolve(good))
    safe = session.redactor.text
    return dataclasses.replace(
        found,
        suspects={commit: safe(subject) for commit, subject in history.subjects(found.suspects).items()},
        lacking={commit: safe(subject) for commit, subject in history.subjects(found.lacking).items()},
        skipped={commit: safe(why) for commit, why in search.skipped.items()},
        tried=len(search.runs.tried),
        model_calls=search.runs.model_calls,
    )


class _CannotRun(Exception):
    def __init__(self, commit: str, why: str) -> None:
        self.commit, self.why = commit, why


def _case(report: Report) -> CaseResult:
    return report.cases[0]


def _check_models(run: Run, old: str | None, new: str) -> None:
    """A retired model is no outage: commits that ask for another one still run."""
    if any(UNKNOWN_MODEL in fault.detail for fault in run.info.faults):  # only the candidate's side stops a run
        raise _CannotRun(new, UNKNOWN_MODEL)
    for case in run.cases:
        for commit, side in ((new, case.candidate), (old, case.baseline)):
            if commit and side and all(UNKNOWN_MODEL in (attempt.error or "") for attempt in side.runs):
                raise _CannotRun(commit, UNKNOWN_MODEL)


class _Runs:
    """They share the model's replies, so commits that send equal requests get equal results, and cost nothing."""

    def __init__(self, session: Session, case: str, options: RunOptions, progress: Progress) -> None:
        self.session, self.progress = session, progress
        self.options = RunOptions(
            cases=[case],
            retrieval=(options.retrieval if options.retrieval != "both" else None) or default_mode(session.suite),
            concurrency=options.concurrency,
            interpreter=options.interpreter,
            store=FolderStore(session.scratch / "bisect/results"),
            fresh=True,
            since=time.time(),
        )
        self.is_noisy = False
        self.tried: set[str] = set()
        self.model_calls = 0

    def compare(self, old: str | None, new: str, afresh: bool = False) -> Report:
        """Raises _CannotRun for a commit's own fault, and Incomplete for any other."""
        was_noisy = self.is_noisy
        report = self._run(old, new, afresh, *(_NOISY if was_noisy or not old else _STEADY))
        case = _case(report)
        for side in filter(None, (case.candidate, case.baseline)):
            self.is_noisy |= len({run.status for run in side.runs if not lacks_result(run)}) > 1
        if old and self.is_noisy and not was_noisy and case.change != "regressed":
            return self.compare(old, new, afresh)
        return report

    def _run(self, old: str | None, new: str, afresh: bool, attempts: int, confirmations: int) -> Report:
        self.tried.update(filter(None, (old, new)))
        suite = self.session.suite
        generation = replace(suite.config.generation, confirm_attempts=confirmations)
        options = dataclasses.replace(
            self.options,
            baseline=Baseline(old, "option") if old else None,
            attempts=attempts,
            since=None if afresh else self.options.since,
        )
        self.progress.begin(f"Running {new[:7]}" + (f" beside {old[:7]}" if old else ""), 1)
        with self.session.apart(replace(suite.config, generation=generation, thresholds={})) as session:
            try:
                stand_in = StandIn(commit_checkout(session, "candidate", new), ModelSwap())
                runs = make_runs(session, dataclasses.replace(options, stand_in=stand_in), Progress())
            except (Incomplete, SuiteError) as error:
                raise _CannotRun(new, str(error)) from None
            finally:
                self.progress.end()
            report = build_report(runs, session.redactor)
        self.model_calls += report.run.model_calls.made
        _check_models(runs[0], old, new)
        for fault in (*report.run.faults, *open_faults(report.cases, report.policy)):
            if fault.rule not in (BASELINE, ENVIRONMENT):
                raise Incomplete(fault.rule, fault.detail)
            raise _CannotRun(old or new, fault.detail)
        if all(run.fault == "start" for run in _case(report).candidate.runs):
            raise _CannotRun(new, _case(report).candidate.runs[0].error or "it won't start")
        return report


def _gaps(newest: int, oldest: int, tried: Collection[int]) -> list[range]:
    """The stretches of a line, between two of its places, that are still to be tried."""
    ends = [newest, *sorted(at for at in tried if newest < at < oldest), oldest]
    return [range(start + 1, end) for start, end in pairwise(ends)]


def _backwards(size: int) -> Iterator[int]:
    """A line's places in growing steps from the newest, and then each time the middle of the widest gap."""
    tried = [2**power for power in range((size - 1).bit_length())] if size else []
    yield from tried
    while gap := max(_gaps(0, size, tried), key=len):
        tried.append(gap[len(gap) // 2])
        yield tried[-1]


class _Search:
    """A line is a commit's first parents, newest first. A merge that is to blame leads into its other parents."""

    def __init__(self, runs: _Runs, history: History, head: str) -> None:
        self.runs, self.history, self.head = runs, history, head
        self.broke: set[str] = set()  # the checks to follow: a commit that fails only others is not the one
        self.skipped: dict[str, str] = {}

    def result(self, oldest: str | None) -> Bisection:
        if not oldest or oldest in (forks := self.history.forks(oldest, self.head)):
            return self._since(oldest)
        # As after a forced push, or a squashed merge. No commit of this line can be blamed for what it never had.
        found = self._since(next(iter(forks), None))
        if found.outcome in ("always", "earliest") and self._is_better(oldest):
            lacking = dict.fromkeys(reversed(self.history.line(oldest, self.head)), "")
            return dataclasses.replace(found, outcome="parted", before=oldest, suspects={}, lacking=lacking)
        return found

    def _since(self, oldest: str | None) -> Bisection:
        good = oldest if oldest and oldest != self.head and self._is_better(oldest) else None
        if not good:
            try:
                alone = self.runs.compare(None, self.head)
            except _CannotRun as failure:
                raise Incomplete(BASELINE, f"the newest commit, {self.head[:7]}, can't run: {failure.why}") from None
            if _case(alone).candidate.always_passed:
                return Bisection("passes", self.head, alone)
            # It may have been fixed since the oldest commit, and broken again.
            line = self.history.line(self.head, oldest)
            places = list(zip(range(_MOST_TRIED), _backwards(len(line)), strict=False))
            older = [*filter(None, [oldest] * (self.runs.is_noisy and bool(line))), *(line[at] for _, at in places)]
            whole = [*line, *filter(None, [oldest])]
            if not (good := next(filter(self._is_better, chain(older, self._towards_the_edge(whole))), None)):
                untried = len(set(line) - self.runs.tried)
                found = Bisection("always", self.head, alone, oldest=oldest, untried=untried)
                if (at := self._edge(whole).start) < len(whole):
                    found.outcome, found.suspects, found.before = "earliest", {whole[at - 1]: ""}, whole[at]
                return found
        if located := self._locate(good, self.head):
            return located
        detail = (
            f"the case is worse at {self.head[:7]} than at {good[:7]}, but no single commit showed that on new runs"
        )
        raise Incomplete(BASELINE, f"{detail}; it may have got worse by degrees, or its model changed meanwhile")

    def _edge(self, line: list[str]) -> range:
        """The untried places between the oldest commit that ran and the next that didn't. Past the end if all ran."""
        ran = max(at for at, commit in enumerate(line) if commit in self.runs.tried and commit not in self.skipped)
        stop = next((at for at in range(ran + 1, len(line)) if line[at] in self.skipped), None)
        return range(ran + 1, stop) if stop else range(len(line), len(line))

    def _towards_the_edge(self, line: list[str]) -> Iterator[str]:
        """Each must be tried before the next is asked for."""
        while gap := self._edge(line):
            yield line[gap[len(gap) // 2]]

    def _compare(self, old: str, new: str, tried: str, afresh: bool = False) -> Report | None:
        """None where one of them can't run. `tried` is the one that isn't known to."""
        try:
            return self.runs.compare(old, new, afresh)
        except _CannotRun as failure:
            if failure.commit == tried or new != self.head:
                self.skipped.setdefault(tried, failure.why)
                return None
            raise Incomplete(BASELINE, f"the newest commit, {self.head[:7]}, can't run: {failure.why}") from None

    def _regressed(self, report: Report | None) -> bool:
        if not report or (case := _case(report)).change != "regressed":
            return False
        return not (self.broke and case.broke and self.broke.isdisjoint(case.broke))

    def _is_better(self, commit: str) -> bool:
        report = self._compare(commit, self.head, commit)
        if is_better := self._regressed(report):
            assert report
            self.broke = set(_case(report).broke)
        return is_better

    def _is_bad(self, commit: str, good: str, bad: str) -> bool | None:
        """Only the rule's own finding moves the search: that it found no change is never taken for one."""
        if not (report := self._compare(good, commit, commit)):
            return None
        if self._regressed(report):
            return True
        case = _case(report)
        if case.reached is False or (case.candidate.always_passed and not self.runs.is_noisy):
            return False
        if self._regressed(self._compare(commit, bad, commit)):
            return False
        if not self._regressed(self._compare(good, bad, good, afresh=True)):
            detail = f"the case was worse at {bad[:7]} than at {good[:7]}, and on new runs it isn't"
            raise Incomplete(BASELINE, f"{detail}; its model or its data may have gone down meanwhile")
        errors = [run.error for run in case.candidate.runs if run.error]
        unclear = f"the case gave no answer: {errors[0]}" if errors else "its runs were not clearly better or worse"
        self.skipped.setdefault(commit, unclear)
        return None

    def _narrow(self, line: list[str]) -> list[str]:
        """The part of it from the oldest bad commit to the newest good one.

        It steps back from the newest, so as to find the break that stands, and not an earlier one that was mended.
        """
        bad, good, tried = 0, len(line) - 1, list[int]()
        while len(tried) < _MOST_TRIED and any(gaps := _gaps(bad, good, tried)):
            if good == len(line) - 1 and (step := 2 * max(tried, default=0) or 1) < good:
                at = step
            else:  # the ends of a stretch that can't run come before its inside
                gap = max(gaps[0], gaps[-1], key=len) or max(gaps, key=len)
                at = gap[len(gap) // 2]
            tried.append(at)
            if (is_bad := self._is_bad(line[at], line[good], line[bad])) is not None:
                bad, good = (at, good) if is_bad else (bad, at)
        return line[bad : good + 1]

    def _locate(self, good: str, bad: str) -> Bisection | None:
        """The last word is a comparison on new replies, so that no luck of the search's can name a commit."""
        if not (line := self.history.line(bad, good)):
            return None
        *suspects, good = self._narrow([*line, good])
        bad, parents = suspects[0], self.history.parents(suspects[0])
        if len(suspects) == 1 and parents:
            for merged in parents[1:]:
                is_inside = self.history.line(merged, good) and self._regressed(self._compare(good, merged, merged))
                if is_inside and (found := self._locate(good, merged)):
                    return found
            good = good if good in parents else parents[0]
        if not self._regressed(report := self._compare(good, bad, good, afresh=True)):
            return None
        assert report
        outcome: Literal["found", "unclear"] = "found" if len(suspects) == 1 else "unclear"
        return Bisection(outcome, self.head, report, dict.fromkeys(reversed(suspects), ""), good)
