"""Drills that break only a share of the answers, and so test the thresholds."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from evalveto.cli.drill.answers import Sample, Variant, breaking
from evalveto.cli.drill.meaning import Flipper, decisions
from evalveto.formats.results import Observation

SMALLEST_TAG = 5
_PER_TAG = "`TAG_pass_rate: {maximum_drop_from_baseline: 0.1}` for each tag, or `regressed_cases: {maximum: 0}`"
_USELESS = "I can't help with that."


def _one_in(every: int, answers: list[Sample]) -> list[Sample]:
    """Spread evenly. Critical cases come last, since a veto would hide what the thresholds let through."""
    wanted = -(-len(answers) // every)
    ordinary = [answer for answer in answers if not answer.case.critical]
    if len(ordinary) <= wanted:
        return (ordinary + [answer for answer in answers if answer.case.critical])[:wanted]
    return [ordinary[at * len(ordinary) // wanted] for at in range(wanted)]


def time_out(answers: list[Sample]) -> Iterator[Variant]:
    silence = Observation(output=None, error="timed out", retries=0, fault="timeout")
    yield Variant("", breaking(_one_in(10, answers), lambda _: silence), "", "a higher minimum for `execution_rate`")


def tag_worse(answers: list[Sample]) -> Iterator[Variant]:
    """The smallest tags first: they hide best in an average."""
    by_tag: dict[str, list[Sample]] = defaultdict(list)
    for answer in answers:
        for tag in set(answer.case.tags):
            by_tag[tag].append(answer)
    flipper = Flipper(answers if by_tag else [])

    def wrong(answer: Sample) -> Observation:
        if answer.turn.expected is not None and (decided := decisions(answer)):
            return flipper.flip(answer, *next(iter(decided.items())))
        route = answer.prose()
        useless = answer.saying(_USELESS) if route is None else answer.edited({route: _USELESS})
        return replace(useless, trace=useless.trace and [], ledger=useless.ledger and [])  # an agent gives up

    for tag, its in sorted(by_tag.items(), key=lambda entry: (len(entry[1]), entry[0])):
        if len(its) >= SMALLEST_TAG:
            yield Variant(
                tag,
                breaking(_one_in(4, its), wrong),
                "give the cases an `expected`, and a check that holds the answer to it",
                _PER_TAG,
            )
