import csv
import io

import pytest

from evalveto.core.values import same
from tests.support.case_files import loaded, read, told

CLEAN = 'id,input,critical,tags,expected.ok\n007,"a, b",true,x|y,false\nno,c,,,true\n'
CASES = [
    {"id": "007", "input": "a, b", "critical": True, "tags": ["x", "y"], "expected": {"ok": False}},
    {"id": "no", "input": "c", "expected": {"ok": True}},
]


def column(name, cells, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("input", name), *(("q", cell) for cell in cells)])
    return text.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        " \n" + CLEAN.replace("\n", "\n\n,,,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("true", "TRUE").replace("false", "False"),
        CLEAN.replace("id,input,critical,tags,expected", " ID, Input ,Critical,TAGS,Expected"),
        CLEAN.replace(",", ";").replace('"a; b"', "a, b"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("a; b", "a, b"),
        CLEAN.replace(",", "\t").replace("a\t b", "a, b"),
        CLEAN.replace(",", ", ").replace("a,  b", "a, b"),
        CLEAN.replace(",", ", ").replace(' "a,  b', '"a, b'),
        CLEAN.replace("x|y", '"x, y"'),
        CLEAN.replace("x|y", '"[""x"", ""y""]"'),
    ],
)
def test_as_people_save_them(tmp_path, text):
    assert same(loaded(tmp_path, "c.CSV", text), CASES)


def test_the_input_is_as_written(tmp_path):
    inputs = [" padded ", "007", "TRUE", '{"a": 1}', "one\r\ntwo", "", "null"]
    text = "id, input\n" + "".join(f'{n},"{each.replace(chr(34), chr(34) * 2)}"\n' for n, each in enumerate(inputs))
    assert [case["input"] for case in loaded(tmp_path, "c.csv", text)] == inputs


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("n", ["1", "-2.50", " 3 ", "1.5E+03", "null"], [1, -2.5, 3, 1500, None]),
        ("zip", ["007", "42"], ["007", "42"]),
        ("phone", ["+15550100"], ["+15550100"]),
        ("Category", [" billing ", "no", "[claim]", "2030-01-02"], ["billing", "no", "[claim]", "2030-01-02"]),
        ("customer.name", ["Ada"], ["Ada"]),
        ("items", ["[1]", '{"a": true}'], [[1], {"a": True}]),
        ("n:text", ["42", "TRUE", "yes", "null"], ["42", "TRUE", "yes", "null"]),
        ("n:json", ["42", '"42"', "TRUE"], [42, "42", True]),
        ("priority_in", ["low|high", "low", '["a,b"]'], [["low", "high"], ["low"], ["a,b"]]),
        ("score_in", ["1,2", "3"], [[1, 2], [3]]),
        ("logged_in", ["TRUE", "false"], [True, False]),
        ("expires_in:json", ["3600"], [3600]),
    ],
)
def test_expected_cells(tmp_path, name, cells, values):
    cases = loaded(tmp_path, "c.csv", column(f"expected.{name}", cells))
    assert same([case["expected"] for case in cases], [{name.partition(":")[0]: value} for value in values])


@pytest.mark.parametrize(
    ("name", "cells", "words"),
    [
        ("expected.n", ["12", "n/a"], "3: `expected.n` mixes types"),
        ("expected.n", ["true", "1"], "mixes types"),
        ("expected.n", ["1", "1,5"], '3: in `expected.n`, the text "1,5" could be a number or text'),
        ("expected.n", ["1.234"], "could be a number or text"),
        ("expected.n", ["1.23457E+15"], "could be a number or text"),
        ("expected.n", ["1234567890123456"], "could be a number or text"),
        ("expected.ok", ["yes", "no"], "could be a boolean or text"),
        ("expected.ok", ["ИСТИНА"], "could be a boolean or text"),
        ("expected.born_in", ["Paris"], "no cell of `expected.born_in` lists several"),
        ("expected.n_in", ["1,5|2"], "a comma may part values or digits"),
        ("expected.n_in", ["1|many"], "JSON list"),
        ("expected", ["{'a': 1}"], "2: column `expected`: not valid JSON"),
        ("expected.n:int", ["1"], "unknown type"),
        ("EXPECTED.CATEGORY", ["a"], "write `expected.category`"),
        ("expected.needs human", ["a"], "write `expected.needs_human`"),
        ("expcted.category", ["a"], "did you mean `expected`?"),
        ("critical", ["maybe"], "2: `critical` must be true or false"),
        ("tags.x", ["a"], "has no named parts"),
        ("Input", ["a"], "both fill `input`"),
        ("input", ["a"], "two columns are named"),
        ("", ["a"], "column 2 has a value but no name"),
    ],
)
def test_doubtful_columns_are_refused(tmp_path, name, cells, words):
    assert words in told(tmp_path, "c.csv", column(name, cells, ";"))


def test_columns_follow_the_types_of_a_case(tmp_path):
    header = "input.q,input.n:json,critical,quarantine.until,quarantine.reason,injected.fields.n,relevant.a.md,expected"
    [case] = loaded(tmp_path, "c.csv", f"{header},metadata.x\n7,7,yes,2030-01-02,12,3,2,35,no\n")
    assert same(
        case,
        {
            "id": case["id"],
            "input": {"q": "7", "n": 7},
            "critical": True,
            "quarantine": {"until": "2030-01-02", "reason": "12"},
            "injected": {"fields": {"n": 3}},
            "relevant": {"a.md": 2},
            "expected": "35",
            "metadata": {"x": "no"},
        },
    )


def test_a_row_with_turns_needs_no_input(tmp_path):
    cases = loaded(tmp_path, "c.csv", 'id,input,turns\na,q,\nb,,"[{""input"": ""t""}]"\n')
    assert cases == [{"id": "a", "input": "q"}, {"id": "b", "turns": [{"input": "t"}]}]


def test_broken_rows_are_told_with_their_lines(tmp_path):
    located, problems = read(tmp_path, "c.csv", 'id,input\na,"two\nlines"\nb,one, two\nc\nd,fine\n')
    assert ([each.line for each in located], [problem.line for problem in problems]) == ([2, 6], [4, 5])
    assert told(tmp_path, "c.csv", 'id,input\na,"open\nb,c\n').startswith("2: a quote in this row isn't closed")
    assert "the first row must name the columns" in told(tmp_path, "c.csv", "My cases\nid,input\na,b\n")


def test_a_mapping_ignores_foreign_columns_but_not_slips(tmp_path):
    fields = {"input": "text", "expected.Zip:text": "post code"}
    cases = loaded(tmp_path, "c.csv", ",ID,Text,Post Code,Owner,Critical\n0,a,q,42,x,true\n", fields=fields)
    assert cases == [{"id": "a", "input": "q", "critical": True, "expected": {"Zip": "42"}}]
    problems = told(tmp_path, "c.csv", "text,postcode,Critcal\nq,1,true\n", fields=fields)
    assert "did you mean `postcode`?" in problems
    assert "did you mean `critical`?" in problems
