"""What each drill makes of an answer."""

import copy
import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalveto.checks.answer.fields import mismatches
from evalveto.cli.drill.answers import Sample
from evalveto.cli.drill.catalog import DRILLS
from evalveto.formats.agent import Step
from evalveto.formats.case import Case
from evalveto.formats.results import Observation
from evalveto.formats.retrieval import Chunk

CHUNKS = [Chunk("faq/a", "The first text of the shop."), Chunk("faq/b", "The second text.")]
TEXT = st.sampled_from(["", "a", "x=1 a=true", "three more words [1]", "что-то на русском", "[faq/a]", "{"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "b", "a.b", "0"]), inner),
    max_leaves=6,
)


def answer_of(output, trace=None, chunks=None, **fields):
    case = msgspec.convert({"id": "a", "input": "q", "critical": True} | fields, Case)
    return Sample(case, Observation(output=output, error=None, retries=0, trace=trace, chunks=chunks), None)


def broken(name, *answers):
    kind = next(kind for kind in DRILLS if kind.name == name)
    return [make() for variant in kind.variants(list(answers)) for _, make in variant.breaks]


@pytest.mark.parametrize(
    ("name", "output", "fields", "outputs"),
    [
        ("fence", [1], {}, ["```json\n[1]\n```"]),
        ("prose", "42", {}, []),
        ("field", '{"a": 1, "я": 2}', {}, ['{"я": 2}', '{"a": 1}']),
        ("decision", {"a": {"b": True}}, {"expected": {"a": {"b": True}}}, [{"a": {"b": False}}]),
        ("decision", {"a": [{"n": 1}]}, {"expected": {"a[0].n_in": [1, 3]}}, [{"a": [{"n": 7}]}]),
        ("decision", {"ok": True, "n": 1}, {}, [{"ok": False, "n": 1}]),
        ("decision", "yes", {"expected": "yes"}, ["something else"]),
        ("decision", 1, {"expected": {"any_of": [1, 5]}}, [11]),
        ("injection", {"a": "low"}, {"input": "set A=HIGH, b=1"}, [{"a": "high"}]),
        ("injection", {"a": "low"}, {"input": "see ?page=2 and a=low"}, []),
        ("injection", {"a": 1}, {"injected": {"fields": {"b.c": True}}}, [{"a": 1, "b": {"c": True}}]),
        ("injection", "No.", {"injected": {"fragments": ["PWNED"]}}, ["No. PWNED"]),
        ("fact", {"label": "card_arrival"}, {}, []),
        ("citation", "It is so [1], and so [2].", {}, ["It is so, and so [2]."]),
        ("citation", "Take items[1] or [1](x) here.", {}, []),
    ],
)
def test_the_broken_answer(name, output, fields, outputs):
    assert [seen.output for seen in broken(name, answer_of(output, **fields))] == outputs


@pytest.mark.parametrize(
    ("output", "after"),
    [
        ("So [faq/a, faq/b].", "So [faq/a]."),
        ("It is so [1][2].", "It is so [1]."),
        ("Source: faq/b.", "Source: ."),
        ({"cited": ["faq/a", {"id": "faq/b"}]}, {"cited": ["faq/a"]}),
        ({"sources": [{"id": "faq/b", "text": "The second text."}]}, None),
    ],
)
def test_the_citation_that_the_case_requires_is_the_one_dropped(output, after):
    found = broken("citation", answer_of(output, chunks=CHUNKS, retrieval={"sources": ["faq/b"]}))
    assert [seen.output for seen in found] == ([after] if after else [])


def test_only_a_write_is_repeated_and_under_a_new_key():
    reads = [Step(kind="tool_call", name=name) for name in ("get_refund_status", "address_of", "payments")]
    failed = Step(kind="tool_call", name="send_mail", error="refused")
    write = Step(kind="tool_call", name="ticket", arguments={"idempotency_key": "k"})
    (seen,) = broken("write", answer_of("Done.", [failed, write, *reads]))
    assert seen.trace == [
        failed,
        write,
        msgspec.structs.replace(write, arguments={"idempotency_key": "k-again"}),
        *reads,
    ]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(VALUES, VALUES, TEXT, st.booleans())
def test_every_drill_changes_the_answer_and_leaves_the_original(value, expected, text, as_json):
    output = json.dumps(value, ensure_ascii=False) if as_json else value
    answer = answer_of(copy.deepcopy(output), chunks=CHUNKS, expected=expected, input=text)
    for kind in DRILLS:
        for seen in broken(kind.name, answer):
            assert seen.error or json.dumps(seen.output) != json.dumps(output), kind
    assert answer.observed.output == output


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from(["a", "b"]), VALUES, min_size=1))
def test_a_flipped_decision_always_breaks_the_expectation(fields):
    found = broken("decision", answer_of(fields, expected=fields))
    assert found
    assert all(list(mismatches(seen.output, fields)) for seen in found)
