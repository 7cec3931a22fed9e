"""Whether the candidate's answers lose to the older version's in more cases than chance explains.

A case is one vote, however often it ran: a rewording may well be steadily worse on one case and better on the next.
Further pairs only make that vote surer. So this is an exact sign test, and with the default budget seven cases are
the fewest that can block.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evalveto.core.rules import JUDGE, PAIRWISE, PROVIDER
from evalveto.core.wording import first_few, pluralize
from evalveto.decide.statistics import most_by_chance, sign_chance
from evalveto.formats.judge import JudgeVersion
from evalveto.formats.policy import FEWEST_PAIRED
from evalveto.formats.report import Gate, PairwiseResult, Policy, Reason
from evalveto.formats.results import PROVIDER_FAULTS, Attempt, CaseResult, Side, SideResult

# Of the run's error budget. Seven losses in seven come once in 128, which less would not cover.
_AT_THE_END, _EARLY = 0.79, 0.01
_SETTLED = 2  # the lead, in pairs, at which a case's vote stands
_WORTH_MORE = 0.2  # the chance at or below which the votes so far are worth further pairs
_FAR = 1 / 16  # the chance at or below which votes that don't block get a warning
_NEARLY_ALWAYS = 0.9
_MOSTLY_SPLIT = 0.8  # the share of the votes from which the judge gets control pairs
_CONTROLS = 4
_KAPPA_BY_CHANCE = 0.2
_REMEDY = "Read them with `evalveto review`, then mend the change or have a maintainer approve it"
_JUDGED = ("better", "worse", "tied")


def budget_for_checks(policy: Policy) -> float:
    return policy.error_budget * (1 - _AT_THE_END - _EARLY if policy.pairwise == "decides" else 1)


def reference(case: CaseResult) -> tuple[Side, SideResult]:
    """The base commit, where the case got an answer there."""
    if case.base and any(attempt.error is None for attempt in case.base.attempts):
        return "base", case.base
    assert case.baseline
    return "baseline", case.baseline


class Vote(NamedTuple):
    case: CaseResult
    lead: int  # the pairs that the candidate lost, less those that it won
    is_stale: bool  # it rests on a reply from an earlier run, and the model may have drifted since
    is_lost: bool  # the judge failed on one of its pairs

    @property
    def is_split(self) -> bool:
        return not (self.lead or self.is_lost) and any(one.split for one in self.case.preferences)


def _vote(case: CaseResult) -> Vote | None:
    outcomes = [preference.outcome for preference in case.preferences]
    if not (case.baseline and any(outcome in (*_JUDGED, "error") for outcome in outcomes)):
        return None
    older = reference(case)[1].runs
    fresh = [outcome for outcome, run in zip(outcomes, older, strict=False) if not run.cached]
    counted = fresh if len(outcomes) > len(case.candidate.attempts) else outcomes
    return Vote(case, counted.count("worse") - counted.count("better"), counted != fresh, "error" in outcomes)


class Contest:
    def __init__(self, cases: Sequence[CaseResult], policy: Policy) -> None:
        self.cases, self.policy = [case for case in cases if not case.quarantine], policy
        self.votes = list(filter(None, map(_vote, self.cases)))
        # Cases that the change brought along must not outvote the others.
        unchanged = [vote for vote in self.votes if not vote.case.new]
        self.counted = unchanged if len(unchanged) >= FEWEST_PAIRED else self.votes
        # Only what loses even if the missing verdicts were all wins may block.
        self.worse = sum(vote.lead > 0 and not vote.is_lost for vote in self.counted)
        self.better = sum(vote.lead < 0 or vote.is_lost for vote in self.counted)
        self.chance = sign_chance(self.worse, self.better)
        self.limit = most_by_chance(self.worse + self.better, _AT_THE_END * policy.error_budget)
        self.declined = self.worse > self.limit

    def unsettled(self, is_shard: bool) -> list[Vote]:
        """The cases that need one more pair.

        When a case is done doesn't depend on which side leads, and the run stops sooner only where it won't block or
        within a budget of its own. So the test stays exact.
        """
        rounds = self.policy.confirm_attempts
        if is_shard:  # it can't see the others' votes
            leans = self.worse > self.better or len(self.votes) <= _SETTLED
        else:
            leans = self.chance <= _WORTH_MORE and len(self.votes) >= FEWEST_PAIRED
        is_clear = self.chance * max(1, rounds) <= _EARLY * self.policy.error_budget
        if not leans or (is_clear and not any(vote.is_stale for vote in self.votes)):
            return []
        if not rounds:
            return [vote for vote in self.votes if vote.is_stale]
        return [
            vote
            for vote in self.votes
            if (vote.is_stale or abs(vote.lead) < _SETTLED) and not vote.is_lost
            if len(vote.case.preferences) < len(vote.case.candidate.attempts) + rounds
        ]

    def needing_controls(self, is_shard: bool) -> list[Vote]:
        """Many a sound judge picks the first of two equal answers, and a broken one picks it always.

        An answer beside an empty one tells them apart. A shard can't see how many votes the others have.
        """
        split = [vote for vote in self.votes if vote.is_split]
        is_enough = is_shard or len(self.votes) >= FEWEST_PAIRED
        return split[:_CONTROLS] if is_enough and len(split) >= _MOSTLY_SPLIT * len(self.votes) else []

    def result(self) -> PairwiseResult:
        votes = sorted((vote for vote in self.votes if not vote.is_lost), key=lambda vote: -abs(vote.lead))
        return PairwiseResult(
            better=[vote.case.id for vote in votes if vote.lead < 0],
            worse=[vote.case.id for vote in votes if vote.lead > 0],
            tied=[vote.case.id for vote in votes if not vote.lead],
            chance=self.chance,
            declined=self.declined and self.policy.pairwise == "decides",
            leans=self.policy.pairwise == "advisory" if self.declined else any(self._leanings()),
            split=sum(vote.is_split for vote in votes),
        )

    def gate(self) -> tuple[Gate, list[str]]:
        gate = Gate(rule=PAIRWISE, kind="maximum", limit=self.limit, unit="count", status="passed", value=self.worse)
        if self.declined and not self.policy.approved_decline:
            gate.status, gate.detail = "failed", f"{self._wording()}. {_REMEDY}"
        return gate, self.result().worse

    def _wording(self) -> str:
        odds = "a million or more" if self.chance < 1e-6 else f"{round(1 / self.chance):,}"
        lost = sum(vote.is_lost for vote in self.counted)
        unjudged = f", and gave no verdict in {lost:,}; even with a win there," if lost else ";"
        return f"the judge preferred {_preferred(*_tally(self.counted))}{unjudged} chance gives that once in {odds}"

    def _leanings(self) -> Iterator[Reason]:
        """Of votes that don't block."""
        worse, better = _tally(self.counted)
        if leans := sign_chance(worse, better) <= _FAR or (worse > 2 and not better):
            detail = f"the judge preferred {_preferred(worse, better)}; that may be chance, so it doesn't block"
            yield Reason(PAIRWISE, f"{detail}, but read those answers with `evalveto review`", _losers(self.counted))
        by_tag: dict[str, list[Vote]] = defaultdict(list)
        for vote in self.counted:
            for tag in set(vote.case.tags) if vote.lead else ():
                by_tag[tag].append(vote)
        # Among many tags some lean by chance, but one that would block as a suite of its own is always named.
        far = max(_FAR / max(1, len(by_tag)), _AT_THE_END * self.policy.error_budget)
        chances = sorted((sign_chance(*_tally(votes)), tag) for tag, votes in by_tag.items())
        tags = [
            tag for chance, tag in chances if chance <= far and not (leans and _tally(by_tag[tag]) == (worse, better))
        ]
        if tags:
            said = first_few([f"in the tag `{tag}` {_preferred(*_tally(by_tag[tag]))}" for tag in tags])
            detail = (
                f"the judge preferred {said}; a tag alone doesn't block, so read those answers with `evalveto review`"
            )
            yield Reason(PAIRWISE, detail, list(dict.fromkeys(name for tag in tags for name in _losers(by_tag[tag]))))

    def warnings(self, judges: Sequence[JudgeVersion]) -> Iterator[Reason]:
        if not self.declined:
            yield from self._leanings()
        elif self.policy.approved_decline or self.policy.pairwise == "advisory":
            yield Reason(PAIRWISE, self._wording(), self.result().worse)
        kappa = next((judge.kappa for judge in judges if judge.check == PAIRWISE), None)
        if self.votes and kappa is not None and kappa < _KAPPA_BY_CHANCE:
            detail = f"the pairwise judge was calibrated at a kappa of {kappa:.2f}, which is little better than chance"
            yield Reason(PAIRWISE, f"{detail}; use another model or criterion, and run `evalveto calibrate`")
        won = [
            [one.longer_won for one in vote.case.preferences if one.outcome == ("worse" if vote.lead > 0 else "better")]
            for vote in self.votes
            if vote.lead
        ]
        if len(won) >= FEWEST_PAIRED and (longer := sum(map(all, won))) >= _NEARLY_ALWAYS * len(won):
            detail = f"the longer answer won in {longer:,} of {pluralize(len(won), 'case')}"
            yield Reason(PAIRWISE, f"{detail}; the judge may be rewarding length, which `evalveto calibrate` can show")

    def open_faults(self) -> Iterator[Reason]:
        """What wasn't compared, though it should have been."""
        found: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        has_field = any(one.outcome in (*_JUDGED, "same") for case in self.cases for one in case.preferences)
        for case in (case for case in self.cases if case.baseline):
            for one in case.preferences:
                if one.outcome == "error":
                    found[JUDGE, "the pairwise judge gave no verdict"][case.id] = one.reason
                elif one.outcome == "absent" and (not has_field or has_no_other_check(case.candidate.attempts[0])):
                    found[JUDGE, "nothing was compared"][case.id] = "neither answer has `judge.pairwise.field`"
            older = reference(case)[1].attempts
            if case.preferences and all(attempt.fault in PROVIDER_FAULTS for attempt in older):
                found[PROVIDER, "there is no older answer to compare with"][case.id] = older[0].error or ""
        for (rule, wording), causes in found.items():
            detail = f"{wording} for {pluralize(len(causes), 'case')}: {next(iter(causes.values()))}"
            yield Reason(rule, detail, list(causes))
        controls = Counter(one.control for vote in self.votes for one in vote.case.preferences if one.control)
        if controls["split"] > controls["agreed"] and self.needing_controls(is_shard=False):
            detail = (
                "the pairwise judge goes by an answer's place, so it has checked nothing: its two orders disagreed in "
                f"{self.result().split:,} of {pluralize(len(self.votes), 'case')}, and in {controls['split']:,} of "
                f"{pluralize(controls.total(), 'pair')} of an answer and an empty one; use another model or criterion"
            )
            yield Reason(JUDGE, detail)


def _tally(votes: Sequence[Vote]) -> tuple[int, int]:
    """Losses and wins, of those that have a verdict."""
    leads = [vote.lead for vote in votes if not vote.is_lost]
    return sum(lead > 0 for lead in leads), sum(lead < 0 for lead in leads)


def _preferred(worse: int, better: int) -> str:
    return f"the older answer in {pluralize(worse, 'case')} and the new one in {better:,}"


def _losers(votes: Sequence[Vote]) -> list[str]:
    return [vote.case.id for vote in votes if vote.lead > 0 and not vote.is_lost]


def has_no_other_check(attempt: Attempt) -> bool:
    return {check.name for check in attempt.checks if not check.advisory} == {PAIRWISE}


def unchecked_alone(cases: Sequence[CaseResult]) -> list[Reason]:
    """In a run with no baseline."""
    if not (ids := [case.id for case in cases if has_no_other_check(case.candidate.attempts[0])]):
        return []
    detail = f"only the pairwise judge checks {pluralize(len(ids), 'case')}, and it needs a baseline"
    return [Reason(PAIRWISE, f"{detail}: give one with `--baseline REF`, or set one with `evalveto accept`", ids)]
