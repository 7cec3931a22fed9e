"""The ranking metrics, against NIST's trec_eval and in general."""

from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalveto.formats.case import Case
from evalveto.formats.results import Attempt, CaseResult, SideResult
from evalveto.formats.retrieval import Chunk
from evalveto.metrics.ranking import STANDARD, gains_of, ranking_metric, relevant_grades
from tests.support.project import public_data
from tests.support.retrieval import write_suite

CUTOFFS = (5, 10, 15, 20, 30, 100, 200, 500, 1000)
KINDS = {"precision": "P", "recall": "recall", "ndcg": "ndcg_cut"}
TREC_NAMES = {"map": "map", "mrr": "recip_rank"} | {f"{a}@{k}": f"{b}_{k}" for a, b in KINDS.items() for k in CUTOFFS}


def table(name):
    return [line.split() for line in public_data(f"trec-eval/{name}").read_text().splitlines() if line.strip()]


@pytest.mark.parametrize(
    ("qrels", "results", "level", "published"),
    [
        ("qrels.test", "results.test", 1, "out.test.aq"),
        ("qrels.test", "results.trunc", 1, "out.test.aqc"),
        ("qrels.rel_level", "results.test", 2, "out.test.aql"),
    ],
)
def test_a_live_run_gives_trec_evals_published_values(project, qrels, results, level, published):
    judged, ranked = defaultdict(dict), defaultdict(list)
    for topic, _, document, grade in table(qrels):
        judged[topic][document] = int(grade)
    for topic, _, document, *_ in sorted(table(results), key=lambda row: (float(row[4]), row[2]), reverse=True):
        ranked[topic].append(document)
    cases = [
        {"id": topic, "input": topic, "relevant": judged[topic], "checks": ["valid_citations"]} for topic in judged
    ]
    thresholds = {name: {"minimum": 0} for name in TREC_NAMES}
    write_suite(project, cases, retrieval={"relevance_level": level}, thresholds=thresholds)
    project.answers({topic: {"answer": "See the sources.", "sources": ranked[topic]} for topic in judged})

    result = project.run("--no-baseline", "--retrieval", "live")

    assert result.code == 0, result.text
    expected = {row[0]: row[2] for row in table(published) if row[1] == "all"}
    found = result.report["candidate"]["metrics"]["ranking"]
    assert {name: f"{value:.4f}" for name, value in found.items()} == {a: expected[b] for a, b in TREC_NAMES.items()}


def score(name, relevant, ranking):
    case = Case(relevant=relevant)
    gains = gains_of(case, [Chunk(each) for each in ranking])
    attempts = (Attempt(output=None, error=None, retries=0, status="passed", checks=(), gains=gains),)
    side = SideResult("passed", attempts)
    result = CaseResult(id="", tags=(), critical=False, context_digest=None, candidate=side, baseline=None)
    result.relevant = relevant_grades(case)
    return ranking_metric(name, 1).value([(result, attempts)])


IDS = st.sampled_from("abcdefgh")


@given(st.sampled_from(STANDARD), st.dictionaries(IDS, st.integers(1, 3), min_size=1), st.lists(IDS))
def test_no_ranking_beats_the_ideal_one_and_repeats_gain_nothing(name, relevant, ranking):
    ideal = score(name, relevant, sorted(relevant, key=relevant.get, reverse=True))
    assert 0 <= score(name, relevant, ranking) == score(name, relevant, ranking * 2) <= ideal <= 1
    assert ideal == 1 or name.startswith(("precision", "recall@5"))
