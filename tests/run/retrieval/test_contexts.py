"""Frozen runs: both sides get the same chunks, provably, and the chunks' text stays out of what is stored."""

import hashlib
import json
import sys
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalveto.formats.results import Attempt
from evalveto.formats.retrieval import Chunk
from evalveto.redact.chunks import ChunkText
from tests.support.retrieval import (
    CHUNKS,
    REPLY,
    RULE,
    case,
    fixture,
    lines,
    set_up,
    write_app,
    write_index,
    write_suite,
)

RAW = {"include_raw_outputs": True}


def test_a_frozen_run_ignores_the_index_and_stores_digests(project):
    set_up(project, thresholds={"recall@5": {"minimum": 1}}, generation={"temperature": 0})
    write_index(project, a=[])
    result = project.run("--baseline", "HEAD")
    assert result.code == 0, result.text
    written = json.dumps(fixture("a"), sort_keys=True, separators=(",", ":"))
    assert result.case("a")["context_digest"] == hashlib.sha256(written.encode()).hexdigest()
    assert result.attempt("a")["chunks"][0] == {"id": "rule", "digest": hashlib.sha256(RULE.encode()).hexdigest()}
    assert result.report["candidate"]["parameters"] == {"temperature": 0}
    assert [gate["status"] for gate in result.report["gates"] if gate["rule"] == "recall@5"] == ["skipped"]
    assert "nothing is searched in a frozen run: `recall@5`" in result.text


@pytest.mark.parametrize(
    ("habit", "said"),
    [
        ("used = used[::-1]", "order changed: `other` now comes before `rule`"),
        ("used = [used[0], used[0]]", "chunk gone: `other`; chunk added: `rule`"),
        ("used[0]['text'] += ' '", "text changed: `rule`"),
        ("return {'answer': text}", "reported no chunks"),
    ],
)
def test_other_chunks_than_the_frozen_ones_stop_the_run(project, habit, said):
    set_up(project)
    write_app(project, habit)
    result = project.run("--baseline", "HEAD")
    assert (result.code, result.rules) == (3, ["retrieval"])
    assert said in result.report["reasons"][0]["detail"]


def test_an_app_that_cannot_take_chunks(project):
    set_up(project)
    project.write("app.py", "def answer(question):\n    open('called', 'w')\n    return {'answer': '30 days'}\n")
    refused = project.run("--baseline", "HEAD")
    assert refused.code == 2
    assert "a parameter named `chunks`" in refused.text
    assert not (project.path / "called").exists()
    project.commit()
    write_app(project)
    result = project.run("--baseline", "HEAD")
    assert (result.code, result.rules) == (3, ["retrieval"])


def test_replay_and_the_cache_hold_to_the_same_chunks(project):
    set_up(project, report=RAW)
    first = project.run("--baseline", "HEAD", output="first.json")
    stored = project.scratch / "first.json"
    assert project.run("--baseline", "HEAD").attempt("a", "baseline")["cached"]
    assert project.run("--replay", stored).code == 0
    assert project.run("--replay", stored, "--retrieval", "live").rules == ["retrieval"]

    first.attempt("a", "baseline")["chunks"].reverse()
    (project.scratch / "edited.json").write_text(json.dumps(first.report))
    edited = project.run("--replay", project.scratch / "edited.json")
    assert (edited.code, edited.rules) == (3, ["retrieval"])
    assert "the baseline didn't use the frozen chunks" in edited.text

    project.write("evals/fixtures.jsonl", lines([fixture("a", CHUNKS[:1])]))
    replayed = project.run("--replay", stored)
    assert (replayed.code, replayed.rules) == (3, ["retrieval"])
    assert "chunk gone: `other`" in replayed.text
    assert "cached" not in project.run("--baseline", "HEAD").attempt("a", "baseline")


def test_chunk_text_is_stored_only_when_asked_for(project):
    set_up(project, "abc")
    cases = [case("a"), case("b"), case("c", checks=["expected_fields"], expected={"answer": "no"})]
    write_suite(project, cases, reply={"chunks": "sources"}, report=RAW)
    write_app(project, "assert question != 'b', used[0]['text'][10:]")
    page = project.scratch / "comment.md"
    result = project.run("--baseline", "HEAD", "--retrieval", "both", "--markdown", page, output="both.json")
    assert result.report["regressed"] == ["b"]
    cached = "".join(zlib.decompress(f.read_bytes()).decode() for f in project.scratch.glob("cache/results/*"))
    assert "digest" in cached
    assert "vault-grade" not in json.dumps(result.report) + result.text + page.read_text() + cached

    # The text comes back from the fixture, so the stored answer can still be graded on all that it held.
    cases[0] = case("a", checks=["contains"], expected="vault-grade")
    write_suite(project, cases, reply={"chunks": "sources"}, report=RAW)
    replayed = project.run("--replay", project.scratch / "both.json", "--retrieval", "frozen", "--case", "a")
    assert replayed.code == 0, replayed.text

    write_suite(project, cases[:1], report={"include_chunk_text": True})
    assert project.run("--no-baseline").attempt("a")["chunks"][0]["text"] == RULE


def test_a_command_gets_the_chunks_and_ids_stay_exact_through_a_replay(project):
    chunks = [{"id": "mail/ann@example.com", "text": RULE}]
    project.write(
        "cli.py", "import json\nprint(json.dumps({'answer': '30 days', 'sources': json.loads(input())['chunks']}))"
    )
    write_suite(project, [case("a")], app={"command": [sys.executable, "cli.py"], "reply": REPLY}, report=RAW)
    project.write("evals/fixtures.jsonl", lines([fixture("a", chunks)]))
    project.commit()
    assert project.run(output="first.json").attempt("a")["chunks"][0]["id"] == "mail/ann@example.com"
    assert project.run("--replay", project.scratch / "first.json").code == 0


@given(st.lists(st.text(min_size=20, max_size=60), min_size=1, max_size=3), st.booleans())
def test_hidden_chunks_come_back_whole(texts, ascii_only):
    echo = ChunkText(Chunk(str(number), text) for number, text in enumerate(texts))
    output = {"plain": texts, "as_json": json.dumps(texts, ensure_ascii=ascii_only)}
    hidden, changed = echo.hide(Attempt(output=output, error=None, retries=0, status="passed", checks=()))
    assert changed
    assert not any(text in kept for text in texts for kept in hidden.output["plain"])
    assert echo.restore(hidden).output == output


@given(st.integers(0, len(RULE) - 40), st.integers(40, len(RULE) - 1))
def test_an_excerpt_in_a_detail_is_hidden(start, length):
    detail = f"it reads <{RULE[start : start + length]}>"
    assert ChunkText([Chunk("rule", RULE)]).without_excerpts(detail) == "it reads <[chunk text]>"
