"""Which columns `init --csv` takes for what, and what it copies."""

import openpyxl
import pytest

from evalveto.cli.init.table import Examples
from evalveto.core.errors import SuiteError

LONG = "a text that is longer than any other"


def examples(folder, text, input_column=None):
    (folder / "t.csv").write_text(text)
    return Examples(folder / "t.csv", input_column)


def columns(folder, text, input_column=None):
    (table := examples(folder, text, input_column)).expect_text()
    return table.fields["input"], table.fields.get("expected")


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (f"input_question,output_text\nWhy?,{LONG}", ("input_question", "output_text")),
        (f"Reply,User message\n{LONG},Why?", ("User message", "Reply")),
        (f"question,answer,ground_truth\nWhy?,{LONG},So", ("question", "ground_truth")),
        (f"Ticket,Description,Team\nT-41,{LONG},billing\nT-42,Why?,billing", ("Description", None)),
        (f"Our tests,,\nFrage,Remarks,label\nWarum?,{LONG},so", ("Frage", "label")),
        (f"Lag,Melding\nsalg,{LONG}\nsalg,Hei", ("Melding", None)),
        (f"question,actual_output\nWhy?,{LONG}", ("question", None)),
    ],
    ids=["langsmith", "answer first", "ragas", "ticket numbers", "title", "labels", "the app's own answer"],
)
def test_columns_are_told_by_their_names(tmp_path, text, found):
    assert columns(tmp_path, text) == found


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"Frage,Antwort\nWarum?,{LONG}", "the input could be in `Frage`"),
        (f"Svar,Sporsmal\n{LONG},Norway?\nParis,France?", "the input could be in `Svar`.*--input-column"),
        ("input_question,input_context\na,b", "the input could be in"),
        ("answer,label\na,b", "no column is named like an input"),
        ("question,answer,label\na,b,c", "the right answer could be in"),
        ("question,answer\na,1\nTotal,1", "seems to sum up"),
        ("Questions,\nFrage,Antwort\na,b", "has values but no name"),
    ],
    ids=["no known name", "long answer first", "two inputs", "no input", "two answers", "total", "title or header"],
)
def test_doubt_is_told(tmp_path, text, words):
    with pytest.raises(SuiteError, match=words):
        columns(tmp_path, text)


@pytest.mark.parametrize(
    ("column", "words"), [("__expected", "holds another tool's checks"), ("expected_city", "says what is expected")]
)
def test_no_suite_is_written_that_drops_the_tables_checks(project, column, words):
    project.answers({"Capital?": "Oslo"})
    project.write("t.csv", f"question,{column}\nCapital?,contains: Oslo\n")
    result = project.cli("init", "--app", "app:answer", "--csv", "t.csv")
    assert f"`{column}` {words}" in result.text
    assert not (project.path / "evals/cases/examples.csv").exists()


def test_the_input_column_can_be_named(tmp_path):
    assert columns(tmp_path, f"Saved,today,\nFrage,Antwort,input\nWarum?,{LONG},x", "frage") == ("Frage", None)


def test_values_that_fit_two_fields_choose_neither(tmp_path):
    table = examples(tmp_path, "text,flag,kind,team\na,true,x,x\n")
    table.expect_fields({0: {"urgent": True, "angry": True, "team": "x"}}, ["urgent", "angry", "team"])
    assert (table.fields, table.spare) == ({"input": "text", "expected.team:text": "team"}, ["flag", "kind"])


def test_only_the_used_columns_reach_the_suite(project):
    project.answers({"Is it; so?": "Yes, it is", "And\nthis?": "No"})
    book = openpyxl.Workbook()
    for row in [
        ["Export for Lovelace"],
        ["Customer", "Question", "Expected answer", "Remarks"],
        ["Lovelace", "Is it; so?", "Yes, it is", "owes us"],
        [None, None, None, "owes us"],
        ["Lovelace", "And\nthis?", "No"],
    ]:
        book.active.append(row)
    book.save(project.path / "examples.xlsx")
    result = project.cli("init", "--app", "app:answer", "--csv", "examples.xlsx")
    assert "`Question` as `input`, `Expected answer` as `expected`" in result.stdout, result.text
    written = b"".join(path.read_bytes() for path in project.path.glob("evals/**/*") if path.is_file())
    assert [secret for secret in (b"Lovelace", b"owes us") if secret in written] == []
    project.commit()
    assert [case["candidate"]["status"] for case in project.run().report["cases"]] == ["passed", "passed"]


def test_examples_are_tried_with_the_check_that_will_grade_them(project):
    project.answers({"a": "It is valid.", "b": "It is invalid.", "c": "There are seven."})
    project.write("examples.csv", "input,expected.any_of\na,valid\nb,valid\nc,7|seven\n")
    result = project.cli("init", "--app", "app:answer", "--csv", "examples.csv")
    assert "met 2 of the 3 examples" in result.stdout, result.text
    project.commit()
    assert [case["candidate"]["status"] for case in project.run().report["cases"]] == ["passed", "failed", "passed"]
