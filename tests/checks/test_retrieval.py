"""The checks of retrieval apps, in one frozen run."""

import json

from tests.support.retrieval import CHUNKS, case, fixture, lines, set_up, write_app, write_suite

FACTS = {"facts": ["30 days", {"name": "seal", "any_of": ["unless unsealed", "seal is broken"]}]}
REVISION = {"revision": {"follow": "rule", "says": {"rule": ["30 days"], "other": ["14 days"]}}}
# The check, what the case expects, the answer, and the detail if it fails.
EXAMPLES = [
    ("expected_facts", FACTS, "30\u00a0DAYS, unless the seal\nis broken.", None),
    ("expected_facts", FACTS, "30 days.", 'the answer lacks `"seal"`'),
    ("expected_facts", FACTS, "130 days or 1.30 days, unless unsealed", 'the answer lacks `"30 days"`'),
    ("expected_facts", {"facts": ["rule"]}, "No rules. [rule]", 'the answer lacks `"rule"`'),
    ("expected_facts", {"facts": ["30 days"]}, {"text": "?", "used": CHUNKS}, 'the answer lacks `"30 days"`'),
    ("expected_facts", {"facts": ["тридцать дней", "退货"]}, "Тридцать дней, 可以退货的", None),
    ("valid_citations", {}, "Yes [rule, other] [see above] [a](https://example.com)", None),
    (
        "valid_citations",
        {},
        {"text": "Yes [rule][faq]", "tags": ["x"]},
        'the answer cites `"faq"`, not among its chunks',
    ),
    ("numbered", {}, "Yes [2][3]", 'the answer cites `"3"`, not among its chunks'),
    ("listed", {}, {"cited": [{"id": "rule"}, "faq"]}, 'the answer cites `"faq"`, not among its chunks'),
    ("required_sources", {"sources": ["rule"]}, "Yes [^rule]", None),
    ("required_sources", {"sources": ["rule"]}, "Yes [rule, page 3]", None),
    ("valid_citations", {}, "Yes [rule, faq, page 3]", 'the answer cites `"faq"`, not among its chunks'),
    ("required_sources", {"sources": ["rule"]}, "By the rule [other]", '`"rule"` is not cited'),
    ("required_sources", {"sources": ["faq"]}, "Yes", '`"faq"` is not cited, and was not retrieved'),
    ("patterned", {"sources": ["rule"]}, "Yes (source: rule)", None),
    ("follows_revision", REVISION, "30 days [rule]", None),
    ("follows_revision", REVISION, "14 days [rule]", 'the answer follows `"other"`, not `"rule"`'),
    ("follows_revision", REVISION, "Soon", 'the answer doesn\'t follow `"rule"`'),
    ("follows_revision", REVISION, "30 days or 14 days", 'the answer mixes `"other"` with `"rule"`'),
    ("follows_revision", REVISION, "30 days [other]", 'the answer cites `"other"`, not `"rule"`'),
    ("lenient", REVISION, "30 days, no longer 14 days", None),
]
CHECKS = {
    "numbered": {"type": "valid_citations", "numbered": True},
    "listed": {"type": "valid_citations", "citations": "cited"},
    "patterned": {"type": "required_sources", "pattern": r"\(source: (\w+)\)"},
    "lenient": {"type": "follows_revision", "may_mention_others": True},
}


def test_each_check_passes_and_fails_as_documented(project):
    named = {str(number): example for number, example in enumerate(EXAMPLES)}
    cases = [{"id": name, "input": name, "checks": [row[0]], "retrieval": row[1]} for name, row in named.items()]
    write_suite(project, cases, reply={}, checks=CHECKS)
    project.write("evals/fixtures.jsonl", lines(map(fixture, named)))
    answers = {name: row[2] for name, row in named.items()}
    project.write("app.py", f"def answer(question, chunks):\n    return {answers!r}[question]\n")
    result = project.run("--no-baseline")
    assert result.code == 1, result.text
    found = [(result.attempt(name)["status"], *result.failures(name).values()) for name in named]
    assert found == [("failed", row[3]) if row[3] else ("passed",) for row in EXAMPLES]


JUDGE = """
def judge(question):
    source = " ".join(chunk["text"] for chunk in question.chunks)
    return {"score": 2 if question.output in source else 0, "reason": f"The source says: {source[3:]}"}
"""


def test_the_judge_grounds_an_answer_in_the_chunks_without_publishing_them(project):
    set_up(project, "ab")
    cases = [case(name, checks=["groundedness"]) for name in "ab"]
    write_suite(project, cases, judge={"rubric": "groundedness", "python": "judge.py:judge"})
    project.write("evals/judge.py", JUDGE)
    write_app(project, "text = '90 days' if question == 'b' else text")
    result = project.run("--baseline", "HEAD", "--retrieval", "both")
    assert result.report["regressed"] == result.report["live"]["regressed"] == ["b"], result.text
    assert "[chunk text]" in result.failures("b")["groundedness"]
    assert "vault-grade" not in json.dumps(result.report) + result.text

    write_app(project, "used = [chunk['id'] for chunk in used]")
    assert project.run("--no-baseline", "--retrieval", "live").code == 3  # ids alone ground nothing


def test_an_invented_source_is_noticed_where_ids_have_spaces(project):
    write_suite(project, [case("a", checks=["valid_citations"], retrieval=None)], reply={})
    project.write("evals/fixtures.jsonl", lines([fixture("a", [{"id": "Returns Policy", "text": "30 days"}])]))
    project.write("app.py", "def answer(question, chunks):\n    return 'Yes [Returns Policy] [Staff Manual]'\n")
    assert project.run().failures("a") == {
        "valid_citations": "the answer cites `[text withheld]`, not among its chunks"
    }
