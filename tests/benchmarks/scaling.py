"""Whether ten times the work takes ten times as long. Each row is a whole run, with its comment, page and JUnit file.

python -m tests.benchmarks.scaling [ROW]...

It goes by processor time, less that of the same run at a hundredth of the size, which is mostly start-up.
So linear growth gives 11, and quadratic growth 101.
"""

import json
import resource
import sys
import tempfile
from functools import partial
from pathlib import Path

import yaml

from tests.benchmarks.workloads import timed
from tests.support.agents import call
from tests.support.project import EVALVETO, Project

RUN = [*EVALVETO, "run", "--base", "main"]
VIEWS = ["--markdown", "../comment.md", "--html", "../page.html", "--junit", "../junit.xml"]
LABELLER = "def answer(case):\n    return {{'label': 'wrong' if case['at'] % 20 in {wrong} else case['label']}}\n"
AGENT = """
import json
def answer(_):
    return {"answer": {"status": "unknown"}, "trace": json.load(open("trace.json"))}
"""
AGENT_APP = {"python": "app:answer", "reply": {"output": "answer", "trace": "trace"}}
LIMITS = {"minimum": 0.9, "maximum_drop_from_baseline": 0.01, "maximum_relative_drop": 0.01}


def labelled(size, **fields):
    """Two cases of each tag and class."""
    return [
        {"id": f"c{at}", "input": {"at": at, "label": f"k{at // 2}"}, "expected": {"label": f"k{at // 2}"}}
        | {"tags": [f"t{at // 2}"]}
        | {name: make(at) for name, make in fields.items()}
        for at in range(2 * size)
    ]


def pull_request(project, cases, edited=None, **sections):
    """Of twenty cases, one always fails, the base branch breaks one more, and the change a third."""
    sections["suite"] = {"default_checks": ["expected_fields"]} | sections.get("suite", {})
    project.suite(cases, **sections)
    project.write("app.py", LABELLER.format(wrong=[0]))
    baseline = project.commit()
    project.write("app.py", LABELLER.format(wrong=[0, 2]))
    project.commit()
    project.write("app.py", LABELLER.format(wrong=[0, 2, 4]))
    if edited:
        project.suite(**{"cases": cases} | sections | edited)
    return ["--baseline", baseline]


def tags(project, size):
    limits = LIMITS | {"maximum": 1, "maximum_increase_from_baseline": 0.5, "maximum_relative_increase": 1}
    return pull_request(project, labelled(size), thresholds={f"t{at}_pass_rate": dict(limits) for at in range(size)})


def classes(project, size):
    names = (f"label.k{at}.{('precision', 'recall', 'f1')[at % 3]}" for at in range(size))
    return pull_request(project, labelled(size), thresholds={name: dict(LIMITS) for name in names})


def checks(project, size):
    own = {f"n{at}": {"type": "forbidden_text", "fragments": ["wrong", f"never {at}"]} for at in range(size)}
    return pull_request(project, labelled(size, checks=lambda at: [f"n{at // 2}"]), checks=own)


def checks_of_one_case(project, size):
    own = {f"n{at}": {"type": "forbidden_text", "fragments": ["wrong", f"never {at}"]} for at in range(size)}
    return pull_request(project, labelled(3), checks=own, suite={"default_checks": list(own)})


def profiles(project, size):
    own = {f"p{at}": {"tags": [f"t{at}"], "cases": [f"c{at}"]} for at in range(size)}
    return pull_request(project, labelled(size), profiles=own)


def guard(project, size):
    """The change loosens each threshold and check, and edits, renames or removes each case."""

    def sections(limit, word):
        return {
            "thresholds": {f"t{at}_pass_rate": {"minimum": limit} for at in range(size)},
            "checks": {f"n{at}": {"type": "forbidden_text", "fragments": [f"{word} {at}"]} for at in range(size)},
            "profiles": {f"p{at}": {"tags": [f"t{at}"]} for at in range(size)},
        }

    cases = labelled(size, checks=lambda at: ["expected_fields", f"n{at // 2}"])
    edits = [{"expected": {"label": "other"}}, None, {"id": "renamed"}, {"tags": []}]
    edited = [
        case | edit | ({"id": f"r{at}"} if "id" in edit else {})
        for at, case in enumerate(cases)
        if (edit := edits[at % 4])
    ]
    return pull_request(project, cases, sections(0.5, "seldom") | {"cases": edited}, **sections(0.9, "never"))


def agent(project, before, after, check, **fields):
    project.suite([{"id": "one", "input": "?", "checks": ["it"]} | fields], app=AGENT_APP, checks={"it": check})
    project.write("app.py", AGENT)
    project.write("trace.json", json.dumps(before))
    baseline = project.commit()
    project.write("trace.json", json.dumps(after))
    return ["--baseline", baseline]


def tool_calls(project, size, match, arguments):
    """Half of the expected calls are the same one. The change reverses the calls, and gets a tenth wrong."""
    wanted = [{"name": "find", "arguments": {"shop": "a"} | ({"n": at} if at % 2 else {})} for at in range(size)]
    further = {} if arguments == "exact" else {"page": 1}
    before = [call("find", **one["arguments"], **further) for one in wanted]
    after = [one if at % 10 else call("find", shop="b") for at, one in enumerate(reversed(before))]
    after.append(call("stop"))
    check = {"type": "tool_calls", "match": match, "arguments": arguments}
    return agent(project, before, after, check, expected_tool_calls=wanted)


def overlapping_calls(project, size, match):
    """Each expected call asks for other flags, which half of the calls have. The change gets a tenth wrong."""
    flags = dict.fromkeys(map(str, range(size.bit_length())), True)
    wanted = [{"name": "find", "arguments": {bit: True for bit in flags if at >> int(bit) & 1}} for at in range(size)]
    before = [call("find", **(flags if at % 2 else one["arguments"])) for at, one in enumerate(wanted)]
    after = [one if at % 10 else call("find") for at, one in enumerate(reversed(before))]
    check = {"type": "tool_calls", "match": match, "arguments": "partial"}
    return agent(project, before, after, check, expected_tool_calls=wanted)


def contract(project, size):
    """With the change, every write times out, and is looked up in vain."""
    rules = "missing_policy_decision changed_idempotency_key blind_retry unsafe_ending missing_verification"
    text = {
        "writes": {"book": {"reconcile_with": "find", "same_if": ["n"]}, "pay": None},
        "status": {"field": "status", "success": ["done"], "safe": ["unknown"]},
        "rules": dict.fromkeys(rules.split()),
    }
    project.write("evals/contract.yaml", yaml.safe_dump({"version": 1, "id": "booking"} | text))
    allowed = {"kind": "policy_decision", "result": "allow"}
    before, after = [allowed], [allowed]
    for at in range(size // 3):
        key = {"idempotency_key": f"k{at % 2 * at}"}
        book, find = call("book", n=at % 2 * at, **key), call("find", **key)
        before += [allowed | {"name": "pay"}, book, find]
        after += [allowed | {"name": "pay"}, book | {"error": "timeout"}, find | {"error": "unavailable"}]
    before.append({"kind": "verification", "result": True})
    return agent(project, before, after, {"type": "verifier_contract", "contract": "contract.yaml"})


MODES = [("exact", "exact"), ("exact", "partial"), ("in_order", "partial"), ("any_order", "values")]
ROWS = {
    "tags": ("Tags, each with every kind of limit", tags),
    "classes": ("Classes, each with three limits", classes),
    "checks": ("Checks, each of two cases", checks),
    "case": ("Checks of one case", checks_of_one_case),
    "profiles": ("Profiles", profiles),
    "guard": ("Thresholds, checks and pairs of cases that the change edits", guard),
    **{
        f"{match}-{arguments}": (
            f"Steps for `tool_calls` with `match: {match}` and `arguments: {arguments}`",
            partial(tool_calls, match=match, arguments=arguments),
        )
        for match, arguments in (*MODES, ("subset", "ignore"))
    },
    **{
        f"overlap-{match}": (
            f"Steps for `tool_calls` with `match: {match}`, where most fit many",
            partial(overlapping_calls, match=match),
        )
        for match in ("in_order", "any_order")
    },
    "contract": ("Steps for a contract, a third of them writes that time out", contract),
}


def processor_seconds(make, size):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder, "project"))
        command = [*RUN, *make(project, size), *VIEWS]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        timed(project, command, code=1)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main():
    print("| The number of | 50 | 500 | 5,000 | Growth, where 11 is linear |\n|---|--:|--:|--:|--:|")
    for title, make in map(ROWS.get, sys.argv[1:] or ROWS):
        least, small = (min(processor_seconds(make, size) for _ in range(3)) for size in (50, 500))
        large = processor_seconds(make, 5000)
        growth = (large - least) / (small - least)
        print(f"| {title} | {least:.2f} s | {small:.2f} s | {large:.2f} s | {growth:.0f}× |", flush=True)


if __name__ == "__main__":
    main()
