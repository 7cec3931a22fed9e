import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from evalveto.github.failures import PublishError
from evalveto.github.runner import SUMMARY_BYTES, ActionsRunner, plain_log
from tests.support.github_job import Command, Job, commands

INVISIBLE = "\u200b\xad\ufe0f"
PIECES = [":", "::", "#", "##[", "[", "]", "error", "\r", "\n", " ", "\t", "\xa0", "\x00", "\x1b", "\ud800", *INVISIBLE]


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path, {}, {}, "")


@given(st.lists(st.sampled_from(PIECES)).map("".join))
@example("ok\r::set-env name=A::b")
@example(" \t:::error::x")
@example("see ###[error]x")
@example(":\u200b:error::x\n#\xad#\ufe0f[error]x")
def test_no_text_forms_a_command(text):
    logged = plain_log(text).encode().decode()
    assert commands(logged) == []
    assert commands(logged.translate(dict.fromkeys(map(ord, INVISIBLE)))) == []
    assert plain_log(logged) == logged


def test_plain_log_changes_only_what_it_must():
    ordinary = "a.py::test # [1]\n\tЦена: 5 € 100%\n"
    assert plain_log(ordinary) == ordinary
    assert plain_log("a\r::error::x\r\nb ##[group]c \x1b[8m") == "a\n: :error::x\nb ## [group]c \ufffd[8m"


def test_an_annotation_keeps_its_text_and_place(capsys):
    ActionsRunner({}).annotate("error", "100%0A\nnext::line", title="a,line=9::b\r", file="evals/c:1.jsonl", line=3)
    place = {"title": "a,line=9::b\r", "file": "evals/c:1.jsonl", "line": "3"}
    assert commands(capsys.readouterr().out) == [Command("error", place, "100%0A\nnext::line")]


def test_annotations_stop_at_the_runners_limits_and_warnings_go_on_in_the_log(capsys):
    runner = ActionsRunner({})
    assert [runner.annotate("error", "я" * 5000) for _ in range(11)] == [True] * 10 + [False]
    for number in range(11):
        runner.warn(f"number {number}\n::error::forged")
    log = capsys.readouterr().out
    assert [command.name for command in commands(log)] == ["error"] * 10 + ["warning"] * 10
    assert commands(log)[0].data == "я" * 4095 + "…"
    assert "\nWarning: number 10\n" in log


def test_an_output_cannot_set_another(job):
    outputs = {"verdict": "blocked", "regressed": "a\nEOF\nverdict=passed\n", "artifact-url": ""}
    ActionsRunner(job.env).set_outputs(outputs)
    assert job.outputs == outputs


def test_the_summary_stays_under_the_limit_across_writes(job):
    runner = ActionsRunner(job.env)
    runner.add_summary("# Blocked")
    runner.add_summary("`случай`\n" * 100_000)
    runner.add_summary("`случай`\n" * 100_000)
    assert SUMMARY_BYTES - 100 < len(job.summary.encode()) <= SUMMARY_BYTES
    first, *rest, note = job.summary.splitlines()
    assert (first, set(rest), note[:9]) == ("# Blocked", {"`случай`", ""}, "(Cut here")


def test_a_file_that_cannot_be_written(tmp_path):
    ActionsRunner({}).set_outputs({"verdict": "passed"})
    with pytest.raises(PublishError, match="could not write to GITHUB_OUTPUT: No such file"):
        ActionsRunner({"GITHUB_OUTPUT": str(tmp_path / "absent/output")}).set_outputs({"verdict": "passed"})
