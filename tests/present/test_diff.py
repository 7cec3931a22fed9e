import re

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalveto.present.diff import diff, lines_of

TEXTS = st.lists(st.sampled_from(["ship", "to", " ", ". ", "\n", "\r", "\x1b[31m", "\x9b", "é", "word " * 40])).map(
    "".join
)


def shown(before, after, width=80, context=None):
    return list(map(click.unstyle, diff(lines_of(before), lines_of(after), width, context)))


@given(TEXTS, TEXTS, st.sampled_from([30, 80, 1000]))
def test_a_diff_has_each_side_whole_within_the_width_and_no_control_character_of_theirs(before, after, width):
    rows = shown(before, after, width)
    for text, other_sign, other_mark in ((before, "+", r"\[\+.*?\+\]"), (after, "-", r"\[-.*?-\]")):
        side = "".join(row[2:] for row in rows if row[0] != other_sign).replace(" ", "")
        side = re.sub(r"\[[-+]|[-+]\]", "", re.sub(other_mark, "", side))
        assert side == "".join(lines_of(text)).replace(" ", "")
    assert all(row.isprintable() and len(row) <= width for row in rows)


@pytest.mark.parametrize("size", [600, 8000])
@pytest.mark.parametrize("context", [2, None], ids=["brief", "whole"])
def test_only_the_words_that_changed_in_a_long_paragraph_are_marked(size, context):
    words = [f"w{number}" for number in range(size)]
    changed = ["Sure", "thing", *words[:400], "ninety", *words[401:-50], *words[-48:]]
    rows = shown(" ".join(words), " ".join(changed), 65, context)
    marks = re.findall(r"\[[-+].*?[-+]\]", "".join(rows).replace(" ", ""))
    assert marks == ["[+Surething+]", "[-w400-]", "[+ninety+]", f"[-w{size - 50}w{size - 49}-]"]
    assert max(map(len, rows)) <= 65
    assert len(rows) <= 6 or context is None


def test_a_line_that_is_added_far_from_another_change_marks_no_other():
    lines = [f"line {number}" for number in range(4000)]
    rows = shown("\n".join(lines), "\n".join(["first", *lines[:-1], "end"]), context=0)
    assert rows == ["+ first", "  … 3,999 unchanged lines", "- line 3999", "+ end"]


def test_wide_characters_count_twice_and_both_sides_of_a_rewrite_are_in_view():
    rows = shown("旧" * 900, "新" * 900, 42, context=2)
    assert (rows[0], rows[-1], len(rows)) == ("- " + "旧" * 20, "+ " + "新" * 20, 14)
