import csv
import io
import json
from collections import Counter

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from evalveto.core import limits
from evalveto.core.values import same
from evalveto.formats.config import CaseFile
from evalveto.readers.cases import read_cases
from tests.support.case_files import loaded, read, told
from tests.support.project import public_data


def jsonl(*rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("name", "text", "lines"),
    [
        ("c.jsonl", '\ufeff{"id": 7, "input": "a\u2028b"}\r\n\r\n \n{"id": "no", "input": "c", "tags": null}', [1, 4]),
        ("c.json", '[\n {"id": 7,\n  "input": "a\u2028b"},\n\n {"id": "no", "input": "c"}\n]\n', [2, 5]),
        ("c.yml", '# cases\n- id: 7\n  input: "a\\u2028b"\n- {id: no, input: c, tags: }\n', [2, 4]),
        ("c.yaml", 'name: x\ncases:\n- {id: 7, input: "a\\u2028b", comment: x}\n- {id: no, input: c}\n', [3, 4]),
        ("c.json", '{"cases": [\n{"id": 7, "input": "a\u2028b"},\n{"id": "no", "input": "c"}], "version": 1}', [2, 3]),
        ("c.tsv", "id\tinput\n7\ta\u2028b\n\nno\tc\n", [2, 4]),
    ],
)
def test_each_format_gives_cases_and_lines(tmp_path, name, text, lines):
    assert loaded(tmp_path, name, text) == [{"id": "7", "input": "a\u2028b"}, {"id": "no", "input": "c"}]
    assert [each.line for each in read(tmp_path, name, text)[0]] == lines


def test_every_problem_is_told_at_once(tmp_path):
    rows = {
        '{"input": "a", "input": "b"}': "appears twice",
        '{"input": NaN}': "NaN",
        '{"input": "\\ud800"}': "lone surrogate",
        '{"input": "a",}': "remove the comma",
        "{'input': 1}": "double quotes",
        "// note": "no comments",
        '"text"': "must be a mapping",
        '{"input": null}': "no `input`",
        '{"input": "a", "turns": [{"input": "b"}]}': "both",
        '{"turns": [{"inptu": "b"}]}': "in `turns[0]`; did you mean `input`?",
        '{"input": "a", "critcal": true}': "did you mean `critical`? To read a file with its own names",
        '{"input": "a", "stage": 1}': "unknown key `stage`; choose from ",
        '{"input": "a", "expected": "x", "expected.y": 1}': "not a mapping",
        '{"input": ' + "[" * 100_000: "nested more than",
    }
    problems = read(tmp_path, "c.jsonl", "\n".join(rows))[1]
    assert [problem.line for problem in problems] == list(range(1, len(rows) + 1))
    assert [words for words, problem in zip(rows.values(), problems, strict=True) if words not in problem.message] == []


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("c.json", '{"input": 1}\n{"input": 2}', "name it .jsonl"),
        ("c.jsonl", '[\n{"input": 1}]', "name the file .json"),
        ("c.json", '[{"input": 1},\n]', "1: not valid JSON: remove the comma"),
        ("c.json", '[{"input": 1}\n{"input": 2}]', "2: not valid JSON: a comma"),
        ("c.json", '[{"input":\n\n oops}]', "3: not valid JSON"),
        ("c.json", "[] []", "more after"),
        pytest.param("c.json", "[" * 100_000, "nested more than", id="deep"),
        ("c.yaml", "input: a", "must hold a list"),
        ("c.yaml", "- input: a\n  note: b\n  critical: yes\n", "3: `critical` must be true or false"),
        ("c.yaml", "- input: a\n  input: b\n", "2: duplicate key"),
        ("c.csv", "input\ncafé".encode("cp1252"), "2: not UTF-8"),
        ("c.xls", "", "unknown kind of file"),
        ("c.xlsx", "input\na\n", "not a readable .xlsx workbook"),
        ("c.yaml", "cases:\n- input: a\ncritical: true\n", "3: `critical` stands beside the rows"),
        ("c.json", '{"tests": [{"input": 1}],\n"defaultTest": {"assert": [1]}}', "2: `defaultTest` stands beside"),
        ("c.json", '{"cases": [{"input": 1}], "cases": [{"input": 2}]}', "`cases` stands beside"),
        ("c.json", '{"cases": [{"input": 1}]', "the closing } is missing"),
        ("c.jsonl", '{"question": "a", "ideal": "b"}', "such as `fields: {input: question, expected: ideal}`"),
    ],
)
def test_refusals(tmp_path, name, content, words):
    assert words in told(tmp_path, name, content)


def test_problems_are_grouped_and_capped(tmp_path):
    [problem] = read(tmp_path, "c.jsonl", jsonl(*[{"input": "a", "x": 1}] * 9))[1]
    assert "also on 8 other lines" in problem.message
    problems = read(tmp_path, "c.jsonl", jsonl(*({"input": "a", f"x{n}": 1} for n in range(500))))[1]
    assert (len(problems), problems[-1].message) == (51, "there are more problems; fix those above first")


def test_mapping(tmp_path):
    row = {"q": [{"text": "a"}], "label": "x", "kind": "core", "owner": 1, "critical": True, "expected": {"n": 1}}
    fields = {"input": "q[0].text", "expected.category": "label", "tags": "kind"}
    [case] = loaded(tmp_path, "c.jsonl", jsonl(row | {"id": "a"}), fields=fields, tags=["extra", "core"])
    expected = {"n": 1, "category": "x"}
    assert case == {"id": "a", "input": "a", "tags": ["core", "extra"], "critical": True, "expected": expected}


@pytest.mark.parametrize(
    ("fields", "more", "words"),
    [
        ({"input": "text"}, {"critcal": True}, "did you mean `critical`?"),
        ({"input": "text"}, {"Tags": ["a"]}, "did you mean `tags`?"),
        ({"input": "txt"}, {}, "which this row lacks; did you mean `text`?"),
        ({"input": "text", "expected": "lable"}, {"label": 1}, "did you mean `lable`, which `fields` names?"),
        ({"input": "text", "expected": "ideal"}, {"label": 1}, "which no row has; choose from label, text"),
        ({"input": "text", "critical": "severe"}, {"sever": True}, "did you mean `severe`"),
        ({"input": "text"}, {"assert": [{"type": "is-json"}]}, "`assert` holds another tool's checks"),
        ({"input": "text", "expected": "a"}, {"a": 1, "__expected": "x"}, "`__expected` holds another tool's"),
        ({"input": "text", "expected": "assert[0].v"}, {"assert": [{"v": 1}, {"v": 2}]}, "`assert` holds another"),
        ({"input": "text"}, {"expected_output": "x"}, "map it, as in `expected: expected_output`"),
        ({"input": "text"}, {"evaluators": ["Polite"]}, "`evaluators` says what is expected"),
        ({"text": "input"}, {}, "a case's field on the left"),
    ],
)
def test_a_mapping_drops_nothing_by_a_slip(tmp_path, fields, more, words):
    assert words in told(tmp_path, "c.jsonl", jsonl({"text": "a"} | more), fields=fields)


@pytest.mark.parametrize(
    ("fields", "asserted"),
    [({}, []), ({"expected": "assert[0].v"}, [{"v": 1}]), ({"metadata.assert": "assert"}, [{"v": 1}, {"v": 2}])],
    ids=["empty", "all mapped", "set aside"],
)
def test_assertions_that_are_accounted_for(tmp_path, fields, asserted):
    text = jsonl({"text": "a", "assert": asserted})
    assert [case["input"] for case in loaded(tmp_path, "c.jsonl", text, fields={"input": "text"} | fields)] == ["a"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.jsonl", jsonl({"input": "a", "ideal": "Oslo, Norway"}, {"input": "b", "ideal": ["7", "seven"]})),
        ("c.csv", 'input,ideal\na,"Oslo, Norway"\nb,7 | seven\n'),
    ],
    ids=["jsonl", "csv"],
)
def test_several_references(tmp_path, name, text):
    cases = loaded(tmp_path, name, text, fields={"expected.any_of": "ideal"})
    assert [case["expected"]["any_of"] for case in cases] == [["Oslo, Norway"], ["7", "seven"]]


def test_a_mapping_leaves_shared_yaml_values_alone(tmp_path):
    text = "- {input: a, expected: &e {n: 1}, label: x}\n- {input: b, expected: *e}\n"
    cases = loaded(tmp_path, "c.yaml", text, fields={"expected.c": "label"})
    assert [case["expected"] for case in cases] == [{"n": 1, "c": "x"}, {"n": 1}]


def test_made_ids_follow_the_input_alone(tmp_path):
    first = [case["id"] for case in loaded(tmp_path, "c.jsonl", jsonl({"input": "a"}, {"input": "b"}, {"input": "a"}))]
    assert first == ["case-ac8d8342bbb2", first[1], "case-ac8d8342bbb2-2"]
    assert [case["id"] for case in loaded(tmp_path, "d.csv", "input,note\nb,x\na,y\n")] == [first[1], first[0]]
    made = Counter()
    ids = [each.case.id for _ in "12" for each in read_cases(tmp_path / "d.csv", CaseFile(path=""), made)[0]]
    assert len(set(ids)) == 4


def test_equal_parts_are_shared_but_one_is_not_true(tmp_path):
    rows = ({"input": "a", "tags": ["x"], "checks": ["y"], "expected": {"n": n}} for n in (1, 1, True))
    a, b, c = (each.case for each in read(tmp_path, "c.jsonl", jsonl(*rows))[0])
    assert (a.tags is b.tags, a.checks is b.checks, a.expected is b.expected) == (True, True, True)
    assert c.expected["n"] is True


@pytest.mark.parametrize(
    ("name", "start", "row", "end"),
    [
        ("c.jsonl", "", '{"input": "%s"}\n', ""),
        ("c.json", "[", '{"input": "%s"},', '{"input": 1}]'),
        ("c.yaml", "", "- input: %s\n", ""),
        ("c.csv", "input\n", "%s\n", ""),
    ],
)
def test_limits(tmp_path, monkeypatch, name, start, row, end):
    assert "larger than the limit of 8 MB" in told(tmp_path, name, start + row % ("я" * 4_000_001) + end)
    assert len(loaded(tmp_path, name, start + row % ("a" * 1_000_000) + end)[0]["input"]) == 1_000_000
    monkeypatch.setattr(limits, "CASES", 3)
    assert "more rows than the limit of 3" in told(tmp_path, name, start + row % "a" * 4 + end)
    with (tmp_path / name).open("wb") as file:
        file.truncate(limits.CASE_FILE_BYTES + 1)
    assert "limit of 500 MB" in read_cases(tmp_path / name, CaseFile(path=name))[1][0].message


TEXT = st.text(max_size=12) | st.sampled_from(["no", "007", "1e3", "null", "<<", '"', "a,b;c\td", " a\r\n", "\u2028"])
VALUE = st.recursive(
    TEXT | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner | st.none(), max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)


class QuotingDumper(yaml.SafeDumper):
    def represent_text(self, text):
        return self.represent_scalar("tag:yaml.org,2002:str", text, style='"')


QuotingDumper.add_representer(str, QuotingDumper.represent_text)


@given(rows=st.lists(st.tuples(TEXT, VALUE), min_size=1, max_size=3), separator=st.sampled_from(",;\t"))
def test_round_trip_through_each_format(tmp_path_factory, rows, separator):
    folder = tmp_path_factory.getbasetemp()
    cases = [{"id": f"00{n}", "input": text, "expected": {"x": value}} for n, (text, value) in enumerate(rows)]
    table = io.StringIO()
    cells = [(case["id"], case["input"], json.dumps(case["expected"]["x"])) for case in cases]
    csv.writer(table, delimiter=separator).writerows([("id", "input", "expected.x:json"), *cells])
    files = {
        "c.jsonl": jsonl(*cases),
        "c.json": json.dumps(cases, indent=1),
        "c.yaml": yaml.dump(cases, Dumper=QuotingDumper),
        "c.csv": table.getvalue(),
    }
    for name, text in files.items():
        assert same(loaded(folder, name, text), cases), name


PIECES = ["input", "expected.a_in", "expected.a", "tags", "turns", "&a ", "*a", "<<", "- ", ": ", "1", "\\ud800"]


@given(pieces=st.lists(st.sampled_from([*PIECES, *'[]{}",;|\n\r\t .!\x00\x85']), max_size=14))
def test_any_text_gives_cases_or_placed_problems(tmp_path_factory, pieces):
    for name, start in [("jsonl", '{"input":'), ("json", "["), ("yaml", "- "), ("csv", "input,expected.a_in\na,")]:
        for text in ("".join(pieces), start + "".join(pieces)):
            located, problems = read(tmp_path_factory.getbasetemp(), f"any.{name}", text)
            assert all(each.case.id for each in located), name
            assert all(problem.line for problem in problems), name


PUBLIC = {
    "case-files/openai-evals/test_metaeval/*.jsonl": {"expected": "completion"},
    "case-files/openai-evals/*/samples.jsonl": {"expected": "ideal"},
    "case-files/deepeval/goldens.*": {"id": "name", "expected": "expected_output"},
    "case-files/deepeval/convo_goldens.json": {"input": "scenario", "expected": "expected_outcome"},
    "case-files/inspect/biology_qa.jsonl": {"input": "question", "expected": "answer"},
    "case-files/inspect/[ds]*": {"expected": "target"},
    "case-files/langsmith/data.csv": {"input": "input_question", "expected": "output_text"},
    "case-files/pydantic-evals/*.yaml": {"id": "name", "input": "inputs", "expected": "expected_output"},
    "banking77/train.csv": {"input": "text", "expected.category": "category"},
}


def test_public_case_files():
    total = 0
    for pattern, fields in PUBLIC.items():
        for path in public_data("").glob(pattern):
            located, problems = read_cases(path, CaseFile(path="", fields=fields))
            assert problems == [], pattern
            assert all(each.case.input and each.case.expected for each in located), pattern
            total += len({each.case.id for each in located})
    assert total == 198 + 45 + 33 + 50 + 10 + 10_003


def test_csv_spectrum():
    paths = sorted(public_data("csv-spectrum/csvs").iterdir())
    assert len(paths) == 11
    for path in paths:
        rows = json.loads((path.parents[1] / "json" / f"{path.stem}.json").read_bytes())
        located, problems = read_cases(path, CaseFile(path="", fields={f"input.{name}": name for name in rows[0]}))
        assert ([each.case.input for each in located], problems) == (rows, []), path.name


def test_a_short_path_is_no_slip_for_its_own_first_key(tmp_path):
    text = jsonl({"id": "a", "vars": {"q": "x"}})
    assert loaded(tmp_path, "c.jsonl", text, fields={"input": "vars.q"}) == [{"id": "a", "input": "x"}]


def test_a_status_column_is_a_remark(tmp_path):
    assert loaded(tmp_path, "c.csv", "id,input,Status\na,x,reviewed\n") == [{"id": "a", "input": "x"}]
