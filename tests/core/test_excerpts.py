from hypothesis import given
from hypothesis import strategies as st

from evalveto.core.excerpts import SHORTEST_EXCERPT, excerpts, repeats

# Few pieces, so that the sources share long stretches, as chunks with a common heading do.
TEXTS = st.lists(st.sampled_from(["Returns policy, p. 1", "within thirty days ", "x", "no refund. "]), max_size=9).map(
    "".join
)


@given(TEXTS, st.lists(TEXTS, max_size=3))
def test_the_excerpts_are_just_the_characters_of_every_copied_window(text, sources):
    windows = [range(at, at + SHORTEST_EXCERPT) for at in range(len(text) - SHORTEST_EXCERPT + 1)]
    copied = {
        at for span in windows if any(text[span.start : span.stop] in source for source in sources) for at in span
    }
    assert [at for start, end in excerpts(text, sources) for at in range(start, end)] == sorted(copied)


def test_a_short_source_is_repeated_only_as_a_whole():
    assert repeats("It says: no refund.", ["no refund"])
    assert not repeats("It says: no refund.", ["no refund after a month"])
