"""A new kind of check is one class and one line in the registry."""

import re

import pytest

from evalveto.checks.base import PASSED, Check, Objection, Settings
from evalveto.checks.registry import KINDS
from evalveto.core.errors import SuiteError
from evalveto.suite.load import load_suite
from tests.support.project import REPOSITORY

PACKAGE = REPOSITORY / "runner" / "evalveto"


def family(kind):
    return {kind.__name__}.union(*map(family, kind.__subclasses__()))


def test_no_file_outside_checks_tests_the_type_of_a_check():
    classes = family(Check) - {"Check"}
    type_test = re.compile(
        r"\b(isinstance|issubclass|type)\((\w+\.)*check(s\[|s\.get|[,)])|\bKINDS(\[|\.get)|check\.kind \S+ [(\"]"
        r"|(isinstance|issubclass)\(.*(Judged|Pairwise)Check|case (Judged|Pairwise)Check"
    )
    found = []
    classes -= {"JudgedCheck", "PairwiseCheck"}  # the judge's code makes them, and names them in annotations
    for file in (file for file in PACKAGE.rglob("*.py") if not file.is_relative_to(PACKAGE / "checks")):
        text = file.read_text(encoding="utf-8")
        imported = " ".join(re.findall(r"from evalveto\.checks\S* import (\([^)]*|.*)", text))
        found += [(file.name, name) for name in classes.intersection(re.findall(r"\w+", imported))]
        found += [(file.name, match[0]) for match in type_test.finditer(text)]
    assert found == [], "declare it on Check instead"


@pytest.mark.parametrize(
    ("declared", "case", "said"),
    [
        ({"needs": ("chunks",)}, {}, "`novel` has nothing to check: set `retrieval.fixtures`"),
        ({"needs": ("trace",)}, {}, "`novel` has no trace to check"),
        (
            {"needs": ("conversation",)},
            {"input": None, "turns": [{"input": "a", "checks": ["novel"]}, {"input": "b"}]},
            "`novel` judges the whole conversation",
        ),
        ({"reads": ("metadata",)}, {"metadata": {"a": 1}, "checks": ["json_only"]}, "add `novel` to `checks`"),
        ({"prepare": lambda _, cases: [Objection("advisory", next(cases).id)]}, {}, "check `novel`: first"),
    ],
    ids=["chunks", "trace", "conversation", "a field of the case", "an objection"],
)
def test_the_suite_is_held_to_what_a_new_kind_declares(project, monkeypatch, declared, case, said):
    body = {"__annotations__": {"settings": Settings}, "run": lambda *_: PASSED}
    monkeypatch.setitem(KINDS, "novel", type("Novel", (Check,), body | declared))
    case = {"id": "first", "input": "hi", "checks": ["novel"]} | case
    project.suite([{key: value for key, value in case.items() if value is not None}], model_calls={"watch": False})
    try:
        problems = load_suite(project.path / "evals", {}).warnings
    except SuiteError as error:
        problems = error.problems
    assert said in " ".join(problem.message for problem in problems)
