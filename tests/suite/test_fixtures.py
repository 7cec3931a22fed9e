"""What `validate` finds in fixtures, and their digest."""

import hashlib
import json

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from evalveto.formats.retrieval import Chunk, Fixture
from evalveto.suite.frozen import chunk_changes
from tests.support.retrieval import case, fixture, lines, write_app, write_suite


def test_the_digest_is_of_sorted_unescaped_json_without_meta():
    data = {"meta": {"a": 1}, "chunks": [{"text": "é\n", "id": "1"}], "question": {"n": 1e16, "a": "Я"}, "case_id": "c"}
    written = '{"case_id":"c","chunks":[{"id":"1","text":"é\\n"}],"question":{"a":"Я","n":1e+16}}'
    assert msgspec.convert(data, Fixture).context_digest == hashlib.sha256(written.encode()).hexdigest()


CHUNK_LISTS = st.lists(st.builds(Chunk, st.sampled_from("abc"), st.sampled_from("xy"), st.none()), max_size=4)


@given(CHUNK_LISTS, CHUNK_LISTS)
def test_every_difference_is_told(old, new):
    assert bool(chunk_changes(old, new)) == (old != new)


def test_validate_finds_each_fault_at_its_line(project):
    cases = [case(name) for name in "abcde"] + [case("f", context_digest="0"), case("g", critical=True), case("g@2")]
    write_suite(project, cases)
    write_app(project)
    rows = [
        fixture("a", meta={"digest": "0"}),
        fixture("b", question="another"),
        fixture("c", meta={"expires": "2020-01-01"}),
        fixture("e", meta={"expires": "2999-01-01T00:00:00Z"}),
        *map(fixture, ("f", "g", "g@2")),
    ]
    project.write("evals/fixtures.jsonl", lines(rows))
    result = project.cli("validate")
    assert result.code == 2
    found = result.stderr.splitlines()
    expected = [
        "fixtures.jsonl:1: the fixture of `a` was edited in place",
        "fixtures.jsonl:2: the fixture of `b` has a question that isn't the case's",
        "fixtures.jsonl:3: the fixture of `c` expired on 2020-01-01",
        "cases.jsonl:4: case `d`: its fixture is missing",
        "fixtures.jsonl:5: the fixture of `f` was edited in place",
        "cases.jsonl:8: case `g@2`: it is the newest version of the critical `g`",
    ]
    assert all(said in line for said, line in zip(expected, found, strict=True)), found


def test_lines_that_are_no_fixtures(project):
    write_suite(project, [case("a")])
    rows = [fixture("a"), fixture("a"), fixture("b", [{"id": "link"}]), fixture("c", meta={"expires": 5})]
    project.write("evals/fixtures.jsonl", lines(rows) + json.dumps(fixture("d", question=float("nan"))).encode())
    result = project.cli("validate")
    expected = ["already has a fixture on line 1", "text", "`meta.expires` must be a date", "NaN"]
    for line, (said, told) in enumerate(zip(expected, result.stderr.splitlines(), strict=True), 2):
        assert f"fixtures.jsonl:{line}: " in told
        assert said in told


def test_settings_that_cannot_work(project):
    cases = [case("a", checks=["valid_citations", "required_sources"])]
    write_suite(project, cases, reply={}, retrieval={"mode": "both"}, thresholds={"ndcg@10": {"minimum": 0.5}})
    result = project.cli("validate")
    assert result.code == 2
    assert "the mode `both` needs `retrieval.fixtures`" in result.text
    assert "`valid_citations` has nothing to check" in result.text
    assert "give it `retrieval.sources`" in result.text
    assert "`ndcg@10` can't be measured without app.reply.chunks" in result.text
