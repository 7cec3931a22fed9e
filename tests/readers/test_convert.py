import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalveto.formats.case import Case
from evalveto.formats.config import Config
from evalveto.readers.convert import convert

SOUND = {"suite": {"case_files": ["a.jsonl"]}, "app": {"python": "app:answer"}}


def test_every_fault_is_told_and_the_rest_is_kept():
    config, faults = convert(
        {
            "suite": {"case_files": ["a.jsonl", 3]},
            "app": {"http": {"url": "x", "method": "PSOT"}},
            "generation": {"attempts_per_case": 0, "temperature": True, "seed": 7},
            "tresholds": {"a": {"minimum": "90%"}, "b": {"minimum": 1}, "c": None},
        },
        Config,
    )
    assert {".".join(map(str, path)): message.split("` ", 1)[-1] for path, message in faults} == {
        "suite.case_files.1": "must be text or a mapping of keys to values, not 3; put it in quotes",
        "app.http.method": 'must be `GET` or `POST` or `PUT`, not the text "PSOT"; did you mean `POST`?',
        "generation.attempts_per_case": "must be at least 1, not 0",
        "generation.temperature": "must be a number, not true",
        "tresholds": "unknown key `tresholds`; did you mean `thresholds`?",
        "tresholds.a.minimum": 'must be a number, not the text "90%"; write it like 3 or 0.9, without quotes or a unit',
        "tresholds.c": "must be a mapping of keys to values, not empty",
    }
    assert (config.suite.case_files, config.generation.seed, config.thresholds["b"].minimum) == (["a.jsonl"], 7, 1)


def test_nothing_is_returned_without_a_required_part():
    assert convert({"suite": {}}, Config) == (
        None,
        [(("suite",), "the key `case_files` is missing in `suite`"), ((), "the key `app` is missing")],
    )


def test_an_empty_optional_part_is_absent():
    assert convert(SOUND | {"thresholds": None, "report": {"output": None}}, Config) == convert(SOUND, Config)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"id": ""}, "must not be empty"),
        ({"id": "x" * 301}, "at most 300 characters"),
        ({"critical": 1}, "must be true or false"),
        ({"tags": "core"}, "between [ and ]"),
        ({"tags": "a long value that might be a secret"}, "not this text"),
        ({"quarantine": {"until": "2030-02-30", "reason": "x"}}, "a date such as"),
    ],
)
def test_wording(data, words):
    [(_, message)] = convert(data, Case)[1]
    assert words in message


def test_a_rule_of_the_type_itself_keeps_its_place():
    class Even(msgspec.Struct):
        number: int

        def __post_init__(self):
            if self.number % 2:
                raise ValueError("odd")

    assert convert([{"number": 2}, {"number": 1}], list[Even]) == (None, [((1,), "`[1]`: odd")])


KEYS = st.sampled_from([*Config.__struct_fields__, *Case.__struct_fields__, "path", "scale", "rubrics", "until", "x"])
JUNK = st.recursive(
    st.sampled_from([None, True, 0, -1, 0.5, "", "x", 10**30]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(st.dictionaries(KEYS, JUNK, max_size=4))
def test_the_walk_finds_whatever_msgspec_would(data):
    for value, faults in (convert(SOUND | data, Config), convert(data, Case)):
        assert value is not None or faults, faults
        assert not any("Expected `" in message for _, message in faults), faults
