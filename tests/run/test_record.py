"""The limits of the local record."""

import os
import time

import pytest

import evalveto
from evalveto.core import limits
from evalveto.run.record.folder import records
from evalveto.run.record.reader import last_record


def recorded(project, monkeypatch, most_bytes):
    """Twenty cases with answers of 10,000 characters, of which the last fails."""
    project.suite([{"id": f"c{at}", "input": f"q{at}", "checks": [{"contains": "fine"}]} for at in range(20)])
    project.write("app.py", "def answer(text):\n    return ('bad  ' if text == 'q19' else 'fine ') * 2000")
    monkeypatch.setattr(limits, "RECORD_BYTES", most_bytes)
    monkeypatch.setattr(os, "environ", project.env)
    monkeypatch.chdir(project.path)
    assert len(evalveto.run().cases) == 20
    return last_record(project.path / "evals/config.yaml", project.env)


def test_a_full_record_leaves_out_passed_cases_first(project, monkeypatch):
    record = recorded(project, monkeypatch, 35_000)
    assert list(record.cases(record.report, record.report.cases)) == ["c19", "c0", "c1"]


def test_a_report_past_the_limit_gets_no_record(project, monkeypatch):
    assert recorded(project, monkeypatch, 1000) is None
    assert not list(project.state.rglob("*.jsonl*"))


@pytest.mark.parametrize(("size", "left"), [(1, 20), (100, 5), (900, 1)], ids=["number", "size", "the newest stays"])
def test_the_oldest_records_go(tmp_path, monkeypatch, size, left):
    monkeypatch.setattr(limits, "RECORD_BYTES", 100)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (folder := tmp_path / "evalveto/runs").mkdir(parents=True)
    files = [folder / f"{age}.jsonl" for age in range(25)]
    for age, file in enumerate(files):
        file.write_bytes(b"x" * size)
        os.utime(file, (time.time() - 60 * age,) * 2)
    assert records({"XDG_STATE_HOME": str(tmp_path)}) == files[:left]
    assert set(folder.iterdir()) == set(files[:left])
