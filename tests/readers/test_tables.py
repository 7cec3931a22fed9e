import csv
import io
from datetime import datetime

import openpyxl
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
        CLEAN.replace("\n", ",see Ada\n").replace("see Ada", "Remarks", 1),
        "My cases\n\n" + CLEAN,
        "My cases,,,,\nSaved,today,,,\n" + CLEAN,
        "Cases, March\n" + CLEAN.replace(",", ";").replace("a; b", "a, b"),
        CLEAN.replace("id,input,critical,tags,expected.ok", "ID,INPUT,CRITICAL,TAGS,EXPECTED.OK"),
        CLEAN.replace("id,input,critical,tags,expected.ok", "Id,Input,Critical,Tags,Expected.Ok"),
        CLEAN.replace("no,", "id,input,critical,tags,expected.ok\nno,"),
        "," + CLEAN.replace("\n007", "\n0,007").replace("\nno", "\n1,no"),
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
        ("Expected.needsHuman", ["a"], "letter case and spaces count"),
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
    assert "must name the columns" in told(tmp_path, "c.csv", "id,text\na,b\nc,input\nd,e\n")


def test_a_mapping_ignores_foreign_columns_but_not_slips(tmp_path):
    fields = {"input": "text", "expected.Zip:text": "post code"}
    cases = loaded(tmp_path, "c.csv", ",ID,Text,Post Code,Owner,Critical\n0,a,q,42,x,true\n", fields=fields)
    assert cases == [{"id": "a", "input": "q", "critical": True, "expected": {"Zip": "42"}}]
    problems = told(tmp_path, "c.csv", "text,postcode,Critcal\nq,1,true\n", fields=fields)
    assert "did you mean `postcode`?" in problems
    assert "did you mean `critical`?" in problems


def test_capitals_are_no_part_of_a_fields_name(tmp_path):
    [case] = loaded(tmp_path, "c.csv", "ID,INPUT.Q,EXPECTED.PRIORITY IN,INJECTED.FIELDS.TEAM\na,q,low|high,x\n")
    expected = {"priority_in": ["low", "high"]}
    assert case == {"id": "a", "input": {"q": "q"}, "expected": expected, "injected": {"fields": {"team": "x"}}}


@pytest.mark.parametrize(
    "rows", ["Total,,2", ",TOTAL:,2", "Total (2 cases),,", "Subtotal,,1\nb,q,1", "Average,,1.5\nCount,,2", "Итого,,2"]
)
def test_a_row_of_sums_is_no_case(tmp_path, rows):
    assert "3: this row seems to sum up the others" in told(tmp_path, "c.csv", f"id,input,expected\na,q,1\n{rows}\n")


def test_cases_about_totals_are_cases(tmp_path):
    text = "id,input,expected\ntotal,What is 1+1?,2\n,sum,3\n,Total,billing\n7,total,2\n"
    assert [case["input"] for case in loaded(tmp_path, "c.csv", text)] == ["What is 1+1?", "sum", "Total", "total"]


def workbook(change=None, **sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if change:
        change(book)
    book.save(content)
    return content.getvalue()


def test_a_workbook(tmp_path):
    def style(book):
        book["cases"].merge_cells("A1:D1")
        book["cases"].merge_cells("F4:F5")
        book["cases"]["A4"].number_format = "000"
        book["old"].sheet_state = "hidden"

    rows = [
        ["My cases"],
        [],
        ["ID", "Input", "Critical", "expected.sum", "expected.day", "expected.team", "Remarks"],
        [7, "a_x000D_\nb", True, 0.1 + 0.2, datetime(2030, 1, 2), "billing", "see Ada"],
        ["no", 12.0],
        ["last", "c"],
    ]
    content = workbook(style, about=[["Read me"]], cases=rows, old=[["input"], ["x"]])
    expected = {"sum": 0.3, "day": "2030-01-02", "team": "billing"}
    assert loaded(tmp_path, "c.xlsx", content) == [
        {"id": "007", "input": "a\r\nb", "critical": True, "expected": expected},
        {"id": "no", "input": "12", "expected": {"team": "billing"}},
        {"id": "last", "input": "c"},
    ]
    assert [each.line for each in read(tmp_path, "c.xlsx", content)[0]] == [4, 5, 6]


@pytest.mark.parametrize(
    ("sheets", "words"),
    [
        ({"a": [["input"], ["q"]], "b": [["input"], ["r"]]}, "several sheets hold cases: `a`"),
        ({"a": [["input", "expected"], ["q", "=1+1"]]}, "the formula in B2 of the sheet `a` has no stored value"),
        ({"a": [["text"], ["q"]]}, "no column holds the input"),
    ],
    ids=["two sheets", "formula", "no header"],
)
def test_doubtful_workbooks_are_refused(tmp_path, sheets, words):
    assert words in told(tmp_path, "c.xlsx", workbook(**sheets))
