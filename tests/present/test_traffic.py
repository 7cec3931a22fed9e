import re
from datetime import date

import pytest
from click import unstyle
from msgspec.structs import replace

from evalveto.formats.case import Excuse
from evalveto.formats.config import Price
from evalveto.formats.report import ModelUse, Reason, RequestChange
from evalveto.present import facts, traffic
from evalveto.present.html.page import html
from evalveto.present.markdown.comment import Setting, markdown
from evalveto.present.terminal import terminal
from tests.present.markdown.test_comment import HAZARDS, outside_code, rendered
from tests.support.runs import case_of, outcomes, report_of, run_of

PASSES, REGRESSES, IS_FIXED, FAILS = (outcomes([a], [b]) for a, b in ((1, 1), (1, 0), (0, 1), (0, 0)))


def reported(sides, reached, changes=(), **use):
    cases = [case_of(at, new, old, reached=reached(at)) for at, (old, new) in enumerate(sides)]
    run = run_of(cases)
    return report_of(replace(run, request_changes=list(changes), info=replace(run.info, model_calls=ModelUse(**use))))


def views(report):
    """What each shows with nothing unfolded."""
    comment, page = markdown(report, Setting()), html(report).partition("<main>")[2].partition("</section>")[0]
    texts = [re.sub(r"<details>.*?</details>", "", text, flags=re.DOTALL) for text in (rendered(comment), page)]
    return [re.sub(r"<.*?>|`", "", text).replace("  ", " ") for text in (*texts, unstyle(terminal(report)))]


def test_each_change_is_told_with_its_regressions():
    changes = [RequestChange("system prompt: + `Be brief.`", ["c0", "c1"]), RequestChange("model: a → b", ["c2"])]
    changes.append(RequestChange("seed added", ["c0", "c1"]))
    report = reported(
        [PASSES, IS_FIXED, REGRESSES, REGRESSES, PASSES, PASSES], lambda at: at < 4 if at < 5 else None, changes
    )
    for view in views(report):
        assert "The change reached 4 of 5 cases. In 1 more, the requests couldn't be compared." in view
        assert re.findall(r"\w.* \((?:the same )?\d cases?.*", view) == [
            "model: a → b (1 case, 1 regressed: c2)",
            "the same requests, but other tool calls or another answer (1 case, 1 regressed: c3)",
            "system prompt: + Be brief. (2 cases, 1 fixed)",
            "seed added (the same 2 cases)",
        ]


SPENT = {
    "nothing": ({"reused": 2000}, (None, None), "0 model calls made, 2,000 reused · 0 tokens · $0.00 spent"),
    "a judge": (
        {"made": 1, "tokens": 1500, "cost": 12.5, "judge_cost": 0.0123456},
        (0.002, 0.0022),
        "1 model call made, 0 reused · 1,500 tokens · $12.50 spent, $0.0123 of it on the judge"
        " · $0.001 → $0.0011 a case (+10%)",
    ),
    "some prices": (
        {"made": 4, "tokens": 9, "cost": 0.000012, "unpriced": 1},
        (0.5, 0.5),
        "4 model calls made, 0 reused · 9 tokens · at least $0.000012 spent (1 reply without a price)"
        " · $0.25 a case, as before",
    ),
    "no prices": (
        {"made": 4, "unpriced": 4},
        (None, None),
        "4 model calls made, 0 reused · cost unknown (4 replies without a price)",
    ),
    "free before": ({"made": 1}, (0, 1), "1 model call made, 0 reused · 0 tokens · $0.00 spent · $0.00 → $0.50 a case"),
}


@pytest.mark.parametrize(("use", "costs", "line"), SPENT.values(), ids=SPENT)
def test_one_visible_line_says_what_was_paid(use, costs, line):
    report = reported([PASSES] * 2, lambda at: False, **use)
    report.baseline.metrics["cost"], report.candidate.metrics["cost"] = costs
    for view in views(report):
        assert line in map(str.strip, view.splitlines())
        assert "The change reached none of 2 cases" in view
    report.policy.prices = {"default": Price(input=1, output=1)}
    assert "$" not in "".join(traffic.spending(report))


def test_a_lapse_and_a_second_try_are_in_plain_sight():
    report = reported([PASSES, FAILS], lambda at: False, made=2)
    report.warnings.append(Reason("lapse", "1 critical case failed on both sides by chance", ["c1"]))
    report.run.tries = 2
    for view in views(report):
        assert "Evals passed: no regressions, 1 lapse of the model" in view
        assert re.search(f"{traffic.LAPSES}.*c1", view, re.DOTALL)
        assert view.count("failed on both sides by chance") == 1
        assert "This is a second try" in view


def test_without_traffic_one_sentence_says_so():
    for view in views(reported([PASSES, REGRESSES], lambda at: None)):
        assert view.count("No request to a model was seen") == 1
        assert not re.search("The change reached|spent", view)


def test_details_stay_text_and_the_comment_fits():
    nasty = "".join(HAZARDS)
    ids = [f"c{at}" for at in range(2000)]
    changes = [RequestChange(f"model: {hazard} → `{nasty}` {'я' * 900}", ids) for hazard in HAZARDS]
    comment = markdown(reported([REGRESSES] * 2000, lambda at: True, changes), Setting())
    assert len(comment.encode()) < 60_000
    assert "2,000 regressed: `c0`" in comment
    assert not re.search(r"<a |<img|<!--|@|#12", outside_code(rendered(comment)))


@pytest.mark.parametrize("until", [None, date(2999, 1, 1)], ids=["known failure", "quarantine"])
def test_a_case_that_does_not_count_is_told_apart_and_so_is_its_fix(until):
    sides = [(PASSES, {"reached": False})] * 2 + [(IS_FIXED, {"reached": True, "quarantine": Excuse(until, "why")})]
    run = run_of([case_of(at, new, old, **fields) for at, ((old, new), fields) in enumerate(sides)])
    report = report_of(replace(run, info=replace(run.info, base_commit="b" * 40)))
    assert facts.headline(report) == f"passed: {'no regressions' if until else '1 known failure now passes'}"
    for view in views(report):
        assert "2 cases: 2 passed" in view
        assert "reached none of 2 cases" in view
        assert "Beside those, it reached 1 case known to fail or in quarantine." in view
