"""`evalveto freeze`, up to a comparison over real questions."""

import json
from datetime import date

from tests.support.project import public_data
from tests.support.retrieval import CHUNKS, OTHER, case, fixture, lines, set_up, write_app, write_index, write_suite

RETRIEVER = """
import json, math, re
from collections import Counter, defaultdict
from pathlib import Path

PARAGRAPHS = json.loads(Path("paragraphs.json").read_text())
stems = lambda text: {word[:5] for word in re.findall(r"\\w+", text.lower())}
POSTINGS = defaultdict(list)
for name, text in PARAGRAPHS.items():
    for stem in stems(text):
        POSTINGS[stem].append(name)

def answer(question, chunks=None):
    if chunks is None:
        scores = Counter()
        for stem in sorted(stems(question) & POSTINGS.keys()):
            scores.update(dict.fromkeys(POSTINGS[stem], math.log(len(PARAGRAPHS) / len(POSTINGS[stem]))))
        chunks = [{"id": name, "text": PARAGRAPHS[name]} for name, _ in scores.most_common(3)]
    return {"answer": " ".join(f"{c['text']} [{c['id']}]" for c in chunks[:1]), "sources": chunks}
"""


def rows(file):
    return [json.loads(line) for line in file.read_bytes().splitlines()]


def test_changes_become_versions_and_old_lines_stay(project):
    file = project.scratch / "private" / "fixtures.jsonl"
    env = {"PRIVATE": str(file.parent)}
    write_suite(project, list(map(case, "abcd")), retrieval={"fixtures": "${PRIVATE}/fixtures.jsonl"})
    write_app(project)
    write_index(project, "abcd")
    project.commit()
    assert "${PRIVATE}, which is not set" in project.cli("freeze").stderr
    assert "4 recorded" in project.cli("freeze", env=env).stdout
    assert rows(file)[0]["meta"].keys() == {"created", "index_version", "settings", "digest"}
    file.chmod(0o600)
    before = file.read_bytes()

    write_index(project, "d", a=[{"id": "rule", "text": "14 days"}, CHUNKS[1]], b=CHUNKS[::-1], c=CHUNKS[:1])
    assert "+14 days" in project.cli("freeze", "--dry-run", "--show-text", env=env).stdout
    assert file.read_bytes() == before
    said = project.cli("freeze", env=env).stdout
    for part in ("text changed: `rule`", "order changed", "chunk gone: `other`", "`a@2` inherits `30 days` from `a`"):
        assert part in said
    assert OTHER not in said
    assert file.read_bytes().startswith(before)
    assert [row["case_id"] for row in rows(file)[4:]] == ["a@2", "b@2", "c@2"]
    assert file.stat().st_mode & 0o777 == 0o600

    write_index(project, "a")
    assert "`a@2` differs; its new version is `a@3`" in project.cli("freeze", "--case", "a", env=env).stdout
    result = project.run("--no-baseline", env=env)
    assert [c["id"] for c in result.report["cases"] if c["candidate"]["status"] != "passed"] == ["a@2"]
    assert len(result.report["cases"]) == 8
    assert "inherits `30 days`" in " ".join(result.report["run"]["notes"])

    file.write_bytes(file.read_bytes().replace(b"30 days", b"31 days", 1))
    for command in ("validate", "run", "freeze"):
        refused = project.cli(command, env=env)
        assert refused.code == 2, command
        assert "`a` was edited in place" in refused.stderr, command


def test_a_failed_search_writes_nothing(project):
    write_suite(project, list(map(case, "ab")))
    write_index(project, "ab")
    write_app(project, "used = [chunk['id'] for chunk in used] if question == 'b' else used")
    result = project.cli("freeze")
    assert result.code == 3
    assert "no chunks for `b`: a fixture needs each chunk's whole `text`" in result.stderr
    assert not (project.path / "evals/fixtures.jsonl").exists()


def test_an_expired_fixture_is_renewed_only_when_asked(project):
    set_up(project)
    file = project.write("evals/fixtures.jsonl", lines([fixture("a", meta={"expires": "2020-01-01"})]))
    assert "still expired: a" in project.cli("freeze").stderr
    assert "1 renewed" in project.cli("freeze", "--expires", date.max).stdout
    assert rows(file) == [fixture("a", meta={"expires": str(date.max)})]


def test_freeze_and_compare_the_russian_questions_of_xquad(project):
    articles = json.loads(public_data("xquad/xquad.ru.json").read_bytes())["data"]
    paragraphs = {f"p{n}": p for n, p in enumerate(p for article in articles for p in article["paragraphs"])}
    cases = [
        {"id": qa["id"], "input": qa["question"], "relevant": [name]}
        | {"retrieval": {"facts": [qa["answers"][0]["text"]], "sources": [name]}}
        for name, paragraph in paragraphs.items()
        for qa in paragraph["qas"]
    ]
    checks = ["expected_facts", "valid_citations", "required_sources"]
    write_suite(project, cases, suite={"default_checks": checks}, thresholds={"mrr": {"maximum_drop_from_baseline": 0}})
    project.write("paragraphs.json", json.dumps({name: p["context"] for name, p in paragraphs.items()}))
    project.write("app.py", RETRIEVER)
    assert "612 recorded" in project.cli("freeze").stdout
    assert "Защита" in (project.path / "evals/fixtures.jsonl").read_text(encoding="utf-8")
    project.commit()
    project.write("app.py", RETRIEVER.replace("word[:5]", "word"))  # Russian without stemming

    result = project.run("--baseline", "HEAD", "--retrieval", "both")

    report, live = result.report, result.report["live"]
    assert (result.code, report["verdicts"]) == (1, {"frozen": "passed", "live": "blocked"})
    assert len({case["context_digest"] for case in report["cases"]}) == 612
    assert report["candidate"]["metrics"]["overall_pass_rate"] == live["baseline"]["metrics"]["overall_pass_rate"] > 0.7
    assert "live.mrr" in result.rules
    assert {case["diagnosis"] for case in live["cases"] if case["id"] in live["regressed"]} == {"search"}
    assert paragraphs["p0"]["context"][5:45] not in json.dumps(report, ensure_ascii=False)
