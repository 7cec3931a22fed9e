"""Every metric by its name, and the summary that a report gives for a side."""

import re
from operator import attrgetter
from typing import Any

from evalveto.formats.policy import CRITICAL_FAILURES, PASS_RATE, REGRESSED_CASES
from evalveto.formats.report import Policy
from evalveto.metrics import classes, quality, ranking, spending
from evalveto.metrics.base import Metric, Rows, as_float

CASE_COUNTS = (CRITICAL_FAILURES, REGRESSED_CASES)  # thresholds that count the gate's own lists
COUNTER = "counters."
CLASS_SCORE = re.compile(rf"(?P<field_and_label>.+)\.(?P<score>{'|'.join(classes.SCORES)}|macro_f1)")
# For the reference. Capitals stand for a name or a number of the user's.
MEANINGS = {
    "overall_pass_rate": "The share of cases that passed. Each case counts once, as the mean of its attempts.",
    "TAG_pass_rate": "The same, for the cases with this tag.",
    "execution_rate": "The share of attempts that gave an answer.",
    "schema_validity": "The share that passed `valid_schema`, among the cases that have that check.",
    "pass_hat_K": "The chance that K attempts at a case all pass, averaged over the cases.",
    CRITICAL_FAILURES: "The number of vetoes. No `maximum` lifts a veto.",
    REGRESSED_CASES: "The number of cases that regressed. It takes only a `maximum`.",
    "judge_score": "The mean score of the judged cases. A missing answer gets the lowest score.",
    "RUBRIC_score": "The same, for one rubric.",
    "latency_p50_ms": "The median time of an answer, without time spent waiting or on failed tries.",
    "latency_p95_ms": "The 95th percentile of that time.",
    "latency_first_token_p50_ms": "The median time until the first text of a streamed answer.",
    "latency_first_token_p95_ms": "The 95th percentile of that time.",
    "input_tokens": "The input tokens of all planned attempts.",
    "output_tokens": "Their output tokens.",
    "total_tokens": "Their input and output tokens together.",
    "cost": "What those tokens cost at your `prices`, or at list prices where the model's traffic is seen.",
    f"{COUNTER}NAME": "The total of a counter that the app reports through `app.reply.counters`.",
    "FIELD.CLASS.precision": "Of the answers that give this class in this field, the share that should.",
    "FIELD.CLASS.recall": "Of the cases that expect this class, the share that get it.",
    "FIELD.CLASS.f1": "The harmonic mean of those two.",
    "FIELD.macro_f1": "The mean F1 of the field's classes.",
    "recall@K": "The share of a case's relevant chunks that live search puts among its first K.",
    "precision@K": "The number of relevant chunks among the first K, divided by K.",
    "mrr": "One divided by the rank of the first relevant chunk.",
    "map": "The precision at each relevant chunk's rank, averaged over all relevant chunks.",
    "ndcg@K": "The sum of grade / log2(rank + 1) over the first K, as a share of the best order's sum.",
}


def standard_metrics(policy: Policy) -> dict[str, Metric]:
    return {
        "execution_rate": quality.EXECUTION_RATE,
        "schema_validity": quality.schema_validity(policy.schema_checks),
        "overall_pass_rate": quality.pass_rate(),
        "judge_score": quality.judge_score(policy.judged_checks, policy.lowest_scores),
        "latency_p50_ms": spending.latency(50),
        "latency_p95_ms": spending.latency(95),
        **spending.FIRST_TOKEN,
        **{kind: spending.tokens(kind) for kind in spending.TOKEN_KINDS},
        "cost": spending.cost(policy.prices),
    }


def find_metric(name: str, policy: Policy) -> Metric | None:
    if standard := standard_metrics(policy).get(name):
        return standard
    if ranking.is_ranking(name):
        return ranking.ranking_metric(name, policy.relevance_level)
    if name.endswith(PASS_RATE):
        return quality.pass_rate(name.removesuffix(PASS_RATE))
    if name.startswith(COUNTER):
        return spending.counter(name.removeprefix(COUNTER))
    if k := re.fullmatch(r"pass_hat_([1-9][0-9]{0,2})", name):
        return quality.pass_hat(int(k[1]))
    if scored := CLASS_SCORE.fullmatch(name):
        subject, score = scored.groups()
        for field in sorted(policy.label_fields, key=len, reverse=True):
            if score == "macro_f1" and subject == field:
                return classes.class_score(field, None, "f1")
            if score != "macro_f1" and subject.startswith(f"{field}."):
                return classes.class_score(field, subject.removeprefix(f"{field}."), score)
    if name.endswith("_score"):
        return quality.judge_score(
            {name.removesuffix("_score")}.intersection(policy.judged_checks), policy.lowest_scores
        )
    return None


def summarise(rows: Rows, policy: Policy) -> dict[str, Any]:
    answers = spending.answers(rows)
    # Most apps report no usage and most suites have no judge, and each metric is a pass over every case.
    absent = {*(() if any(map(attrgetter("usage"), answers)) else (*spending.TOKEN_KINDS, "cost"))}
    absent |= set() if policy.judged_checks else {"judge_score"}
    absent |= set() if any(map(attrgetter("first_token_ms"), answers)) else set(spending.FIRST_TOKEN)
    summary: dict[str, Any] = {"total": len(rows)}
    for name, metric in standard_metrics(policy).items():
        summary[name] = None if name in absent else as_float(metric.value(rows))
    for kind in spending.TOKEN_KINDS:
        summary[kind] = summary[kind] and int(summary[kind])
    attempts = len(rows[0][1]) if rows else 0
    summary["pass_hat_k"] = {
        str(k): as_float(quality.pass_hat(k).value(rows)) if k > 1 else summary["overall_pass_rate"]
        for k in range(1, attempts + 1)
    }
    if len(policy.judged_checks) > 1:
        for name in (name for name in policy.judged_checks if "#" not in name):  # `rubric#1` differs from case to case
            summary[f"{name}_score"] = as_float(quality.judge_score([name], policy.lowest_scores).value(rows))
    if names := sorted({name for answer in answers for name in answer.counters or ()}):
        summary["counters"] = {name: as_float(spending.counter(name).value(rows)) for name in names}
    confusions = {field: classes.Confusion(rows, field) for field in policy.label_fields}
    if labels := {field: confusion.summary() for field, confusion in confusions.items() if confusion.matrix}:
        summary["labels"] = labels
    if ranked := ranking.ranking_metric("mrr", policy.relevance_level).select([row for row in rows if row[0].relevant]):
        measures = [*ranking.STANDARD, *filter(ranking.is_ranking, policy.thresholds)]
        summary["ranking"] = {
            name: as_float(ranking.ranking_metric(name, policy.relevance_level).measure(ranked)) for name in measures
        }
    return summary
