"""A small retrieval app whose search results and habits a test can set."""

import json

RULE = "Parcels go back within 30 days of their delivery, unless the seal of the vault-grade box is broken."
OTHER = "Gift cards are sent by post on the first Monday of each month, in a plain envelope."
CHUNKS = [{"id": "rule", "text": RULE}, {"id": "other", "text": OTHER}]
APP = """
import json
from pathlib import Path

def answer(question, chunks=None):
    used = json.loads(Path("index.json").read_text())[question] if chunks is None else chunks
    text = "30 days" if any("30 days" in chunk["text"] for chunk in used) else "14 days"
    # habit
    return {"answer": text, "sources": {"chunks": used, "index_version": "v1", "settings": {"top_k": 2}}}
"""
REPLY = {"output": "answer", "chunks": "sources"}


def lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def write_app(project, habit=""):
    project.write("app.py", APP.replace("# habit", habit))


def write_index(project, names="a", **other):
    project.write("index.json", json.dumps(dict.fromkeys(names, CHUNKS) | other))


def case(name, **more):
    expectation = {"checks": ["expected_facts"], "retrieval": {"facts": ["30 days"]}, "relevant": ["rule"]}
    return {"id": name, "input": name.partition("@")[0]} | expectation | more


def fixture(name, chunks=CHUNKS, **more):
    return {"case_id": name, "question": name.partition("@")[0], "chunks": chunks} | more


def write_suite(project, cases, reply=REPLY, **sections):
    sections = {"app": {"python": "app:answer", "reply": reply}, "retrieval": {"fixtures": "fixtures.jsonl"}} | sections
    project.suite(cases, **sections)


def set_up(project, names="a", **sections):
    """One case for each letter, with fixtures written by hand, all committed."""
    write_suite(project, [case(name) for name in names], **sections)
    project.write("evals/fixtures.jsonl", lines(map(fixture, names)))
    write_app(project)
    write_index(project, names)
    project.commit()
