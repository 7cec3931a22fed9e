"""A real report with something of everything, and ways to vary it."""

import copy
import json

from tests.support.project import Project

MARKUP = '</script></details><img src="x.png"><b id="made">&amp; [a](b.html) ![c](d.png) `<i>` \'"<!--'


def blocked_report(scratch):
    """`theft` is a veto, `loan` regressed, `old` always failed, and `fixed` no longer does."""
    project = Project(scratch)
    wanted = {"theft": "fraud", "loan": "sales", "old": "sales", "fixed": "sales", "fine": "fraud"}
    cases = [
        {"id": name, "input": f"Вопрос {name}", "tags": [queue], "expected": {"queue": queue}, "critical": at == 0}
        for at, (name, queue) in enumerate(wanted.items())
    ]
    project.suite(
        cases,
        suite={"default_checks": ["json_only", "expected_fields"], "label_fields": ["queue"]},
        generation={"confirm_attempts": 2},
        report={"include_raw_outputs": True},
    )

    def app(**wrong):
        given = wanted | wrong
        project.answers({f"Вопрос {n}": json.dumps({"queue": q, "ref": 2**53 + 1}) for n, q in given.items()})

    app(old="fraud", fixed="fraud")
    before = project.commit()
    app(old="fraud", theft="sales", loan="fraud")
    result = project.run("--baseline", before)
    assert result.code == 1, result.text
    return result.report


def with_markup(report):
    """Markup in every text that the format leaves free."""
    fixed = {"verdict", "status", "change", "unit", "source", "stored", "fault", "retrieval", "diagnosis", "until"}

    def forged(value, key=None):
        if isinstance(value, dict):
            free_keys = key in ("tags", "labels", "classes", "confusion")
            return {name + MARKUP * free_keys: forged(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [forged(item, key) for item in value]
        return value + MARKUP if isinstance(value, str) and key not in fixed else value

    return forged(report)


def enlarged(report, size):
    """Its last case many times over."""
    large = copy.copy(report)
    last = report["cases"][-1]
    large["cases"] = report["cases"] + [last | {"id": f"copy{n}", "input": f"text {n}"} for n in range(size)]
    return large
