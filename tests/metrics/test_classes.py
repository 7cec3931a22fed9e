"""Class metrics in a real run, against scikit-learn's."""

import random

import pytest
from sklearn.metrics import confusion_matrix, f1_score, precision_recall_fscore_support

from tests.support.project import Project

CLASSES = ["billing", "product", "security", "v1.2"]
NO_CLASS = {"crash": "(none)", "prose": "(none)", "made up": "(other)"}
APP = """
import json
GIVEN = %r

def answer(number):
    if GIVEN[number] == "crash":
        raise ValueError("no answer")
    return "Hello" if GIVEN[number] == "prose" else json.dumps({"category": GIVEN[number]})
"""
chance = random.Random(5)
EXPECTED = chance.choices(CLASSES, [10, 8, 2, 1], k=200)
GIVEN = {
    side: [label if chance.random() < right else chance.choice([*CLASSES, *NO_CLASS]) for label in EXPECTED]
    for side, right in (("baseline", 0.9), ("candidate", 0.6))
}


def cases_of(labels):
    return [
        {"id": f"case_{number}", "input": number, "expected": {"category": label}, "checks": ["expected_fields"]}
        for number, label in enumerate(labels)
    ]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("classes"))
    names = [
        "category.macro_f1",
        *(f"category.{label}.{s}" for label in CLASSES for s in ("precision", "recall", "f1")),
    ]
    project.suite(
        cases_of(EXPECTED), suite={"label_fields": ["category"]}, thresholds={n: {"minimum": 0.5} for n in names}
    )
    project.write("app.py", APP % GIVEN["baseline"])
    project.commit()
    project.write("app.py", APP % GIVEN["candidate"])
    return project.run("--baseline", "HEAD").report


@pytest.mark.parametrize("side", GIVEN)
def test_both_sides_scores_equal_scikit_learns(report, side):
    found = report[side]["metrics"]["labels"]["category"]
    given = [NO_CLASS.get(label, label) for label in GIVEN[side]]
    scores = precision_recall_fscore_support(EXPECTED, given, labels=CLASSES, average=None, zero_division=0)
    for name, values in zip(("precision", "recall", "f1", "support"), scores, strict=True):
        assert [found["classes"][label][name] for label in CLASSES] == pytest.approx(list(values))
    assert found["macro_f1"] == pytest.approx(f1_score(EXPECTED, given, labels=CLASSES, average="macro"))
    columns = [*CLASSES, "(none)", "(other)"]
    matrix = [[found["confusion"][label].get(column, 0) for column in columns] for label in CLASSES]
    assert matrix == confusion_matrix(EXPECTED, given, labels=columns).tolist()[: len(CLASSES)]


def test_thresholds_see_the_same_values(report):
    found = report["candidate"]["metrics"]["labels"]["category"]
    values = {
        f"category.{label}.{s}": v for label in CLASSES for s, v in found["classes"][label].items() if s != "support"
    }
    gates = {gate["rule"]: gate["value"] for gate in report["gates"] if gate["rule"].startswith("category")}
    assert gates == pytest.approx(values | {"category.macro_f1": found["macro_f1"]})


def test_a_crash_on_a_rare_class_is_a_drop_of_its_recall(project):
    labels = ["security"] * 2 + ["billing"] * 48
    lenient = {"execution_rate": {"minimum": 0.9}, "overall_pass_rate": {"minimum": 0.9}}
    project.suite(
        cases_of(labels), thresholds=lenient | {"category.security.recall": {"maximum_drop_from_baseline": 0.1}}
    )
    project.write("app.py", APP % labels)
    project.commit()
    project.write("app.py", APP % ["crash", *labels[1:]])
    run = project.run("--baseline", "HEAD")
    assert (run.code, run.rules, run.report["reasons"][0]["cases"]) == (
        1,
        ["category.security.recall", "regressed_cases"],
        ["case_0"],
    )
    assert run.report["candidate"]["metrics"]["labels"]["category"]["classes"]["security"]["recall"] == 0.5
