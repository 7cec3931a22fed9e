import click
from hypothesis import given
from hypothesis import strategies as st

from evalveto.present.diff import diff, lines_of

TEXTS = st.lists(st.sampled_from(["ship", "to", " ", ". ", "\n", "\r", "\x1b[31m", "\x9b", "é", "word " * 40])).map(
    "".join
)


@given(TEXTS, TEXTS)
def test_a_diff_has_each_side_whole_and_no_control_character_of_theirs(before, after):
    old, new = lines_of(before), lines_of(after)
    lines = list(map(click.unstyle, diff(old, new)))
    assert [line[2:] for line in lines if line[0] != "+"] == old
    assert [line[2:] for line in lines if line[0] != "-"] == new
    assert all(line.isprintable() for line in lines)


def test_three_words_added_to_a_long_paragraph_are_all_that_is_marked():
    sentences = [f"This is sentence {number} of the answer." for number in range(100)]
    changed = [*sentences[:50], "This is, to be sure, sentence 50 of the answer.", *sentences[51:]]
    lines = list(map(click.unstyle, diff(lines_of(" ".join(sentences)), lines_of(" ".join(changed)), context=0)))
    assert lines == ["  … 50 unchanged lines", f"- {sentences[50]}", f"+ {changed[50]}", "  … 49 unchanged lines"]
