import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalveto.core import patterns
from evalveto.core.patterns import PatternTimeout, user_pattern

ENDLESS, TEXT = r"^(a|a)*$", "a" * 60 + "!"


def test_a_repeat_inside_a_repeat_ends_on_an_ordinary_sentence():
    sentence = "This is an ordinary sentence that goes on for quite a while and then ends"
    assert user_pattern(r"^(\w+\s?)*$", "pattern").search(sentence)
    assert not user_pattern(r"^(\w+\s?)*$", "pattern").search(sentence + "!")


@pytest.mark.parametrize("way", ["search", "matches", "sub"])
def test_a_search_that_does_not_end_is_given_up(way, monkeypatch):
    monkeypatch.setattr(patterns, "_SECONDS", 0.01)
    with pytest.raises(PatternTimeout, match="`status` took too long"):
        getattr(user_pattern(ENDLESS, "status"), way)(*[str] * (way == "sub"), TEXT)


@pytest.mark.parametrize("pattern", ["(", "a{99999999999999999999}", "((a{999}){999}){999}", "(?u)(?a)a"])
def test_a_pattern_that_cannot_be_compiled_is_refused(pattern):
    with pytest.raises(ValueError, match="`pattern` is not a valid regular expression"):
        user_pattern(pattern, "pattern")


PIECES = ["a", "{id}", "{e}", "{", "}", "{2}", "{,2}", "{}", r"\{", r"\\", r"\d", "[{a]", "(a|1)", "$", "."]


@given(st.lists(st.sampled_from(PIECES), max_size=4).map("".join), st.text("a1{}ide\\", max_size=6))
def test_a_pattern_means_what_it_does_to_python(pattern, text):
    try:
        expected = [match.span() for match in re.finditer(pattern, text)]
    except re.error:
        return
    assert [match.span() for match in user_pattern(pattern, "pattern").matches(text)] == expected
