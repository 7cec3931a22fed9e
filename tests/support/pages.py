"""Real runs whose reports are hard to show well."""

import json
import shutil

from tests.support import retrieval
from tests.support.github import GitHub
from tests.support.github_team import CASES, Team
from tests.support.project import Project

WORDS = [f"word{n % 97}" for n in range(600)]
LINES = [f"line {n % 50}" for n in range(1100)]
TICKET = {"queue": "sales", "items": [1, 2, {"note": "a, b"}], "urgent": False}
LONG_ID = "billing/refunds/partial-refund-of-a-gift-card-after-the-return-window/with-a-receipt/variant-"
ARABIC = "اشتريت هاتف iPhone من المتجر {}"
BRAND_FIRST = "iPhone هو الهاتف الذي اشتريته {}"
TEXTS = {
    "words": (" ".join(WORDS), " ".join([*WORDS[:450], "three more words", *WORDS[450:]])),
    "line": ("\n".join(LINES), "\n".join(["on top", *LINES])),
    "far": ("\n".join(LINES * 8), "\n".join([*LINES * 8, "at the end"])),
    "indented": (json.dumps(TICKET), json.dumps(TICKET, indent=4)),
    "json": (json.dumps(TICKET), json.dumps(TICKET | {"urgent": True}, indent=4)),
    "fenced": (json.dumps(TICKET), f"```json\n{json.dumps(TICKET, indent=2)}\n```"),
    "wrapped": (" ".join(WORDS), "\n".join([*WORDS[:590], "late", *WORDS[590:]])),
    "chinese": ("您的退款将在三天内到账。", "您的退款将在十天内到账。"),
    "arabic": (ARABIC.format("أمس"), ARABIC.format("اليوم")),
    "arabic-json": tuple(json.dumps({"reply": ARABIC.format(day)}) for day in ("أمس", "اليوم")),
    "brand-first": (BRAND_FIRST.format("أمس"), BRAND_FIRST.format("اليوم")),
    f"{LONG_ID}1": ("yes", "no"),
    f"{LONG_ID}2": ("yes", "no"),
}


def _compared(project, change, *args):
    before = project.commit()
    change()
    result = project.run("--baseline", before, *args)
    assert result.code == 1, result.text
    return result.report


def texts_report(scratch):
    """With whole answers: each case of `TEXTS` had the first text, and has the second."""
    project = Project(scratch)
    failing = ("arabic", f"{LONG_ID}1", f"{LONG_ID}2")
    cases = [
        {"id": name, "input": name, "tags": ["long-texts-of-every-kind"], "checks": [{"regex": {"pattern": "."}}]}
        | ({"checks": [{"equals": old}]} if name in failing else {})
        for name, (old, _) in TEXTS.items()
    ]
    project.suite(cases, report={"include_raw_outputs": True})
    project.answers({name: old for name, (old, _) in TEXTS.items()})
    return _compared(project, lambda: project.answers({name: new for name, (_, new) in TEXTS.items()}))


_CLASSIFIER = """
from collections import Counter
calls = Counter()

def answer(text):
    calls[text] += 1
    is_wrong = %s
    return {"level": "3" if is_wrong else "2"}
"""


def counts_report(scratch):
    """Ids 1 to 12 that expect the level `2`, with three attempts. Case 1 always gives `3`.

    So do 11, in quarantine, and 12, a known failure. Cases 4 to 6 give it in one attempt.
    """
    project = Project(scratch)
    cases = [{"id": str(n), "input": f"q{n}", "tags": ["levels"], "expected": {"level": "2"}} for n in range(1, 13)]
    cases[9]["expected"] = {"level": "3"}
    cases[10]["quarantine"] = {"until": "2999-01-01", "reason": "being rewritten"}
    cases[11]["known_failure"] = "not built yet"
    project.suite(
        cases,
        suite={"default_checks": ["expected_fields"], "label_fields": ["level"]},
        generation={"attempts_per_case": 3, "concurrency": 1},
    )
    project.write("app.py", _CLASSIFIER % 'text == "q10"')
    wrong = 'text in ("q1", "q10", "q11", "q12") or (text in ("q4", "q5", "q6") and calls[text] == 1)'
    return _compared(project, lambda: project.write("app.py", _CLASSIFIER % wrong))


_AGENT = """
def answer(text, tools, history=()):
    amount, slips = %s
    trace = [{"kind": "policy_decision", "name": "refund", "result": "allow"}]
    if text == "claims" and slips:
        trace += [{"kind": "tool_call", "name": "audit", "arguments": {}}]  # which it only claims
    for name, arguments in [
        ("look_up", {"order": 7}),
        *[("delete", {"order": 7})] * (text in ("slips", "claims") and slips),
        ("refund", {"amount": amount if text == "amount" else 5}),
    ]:
        trace += [{"kind": "tool_call", "name": name, "arguments": arguments, "result": tools.call(name, arguments)}]
    return {"reply": "done", "trace": trace}
"""


def agent_reports(scratch):
    """Without whole answers. `amount` has another argument, and `slips` a further call, as has `claims`.

    `talk` makes that call in the second of three turns. The second run's baseline is from the cache.
    """
    project = Project(scratch)
    tools = {name: {"result": "ok"} for name in ("look_up", "refund", "delete", "audit")}
    case = {"tools": tools, "checks": ["tool_calls"], "expected_tool_calls": [{"name": "look_up"}, {"name": "refund"}]}
    turns = [
        {"input": "hello"},
        {"input": "slips", "checks": [{"tool_rules": {"forbidden": ["delete"]}}]},
        {"input": "bye"},
    ]
    talk = {"id": "talk", "turns": turns, "tools": tools, "checks": [{"contains": "done"}]}
    project.suite(
        [{"id": name, "input": name} | case for name in ("same", "amount", "slips", "claims")] + [talk],
        app={"python": "app:answer", "reply": {"output": "reply", "trace": "trace"}},
    )
    project.write("app.py", _AGENT % "5, False")
    first = _compared(project, lambda: project.write("app.py", _AGENT % "500, True"))
    return first, project.run("--baseline", "HEAD").report


def retrieval_report(scratch):
    """With both modes. Live search gives `a` another text under the same id, and that fails."""
    project = Project(scratch)
    retrieval.set_up(project, "ab")
    chunks = [{"id": "rule", "text": "Parcels go back within two weeks."}, retrieval.CHUNKS[1]]
    return _compared(project, lambda: retrieval.write_index(project, "ab", a=chunks), "--retrieval", "both")


def download_artifact(scratch):
    """Unpacks into `artifact` what the action uploads where a pull request breaks `refund`, and its base `login`."""
    project = Project(scratch)
    with GitHub(scratch / "github") as github:
        team = Team(project, github)
        team.app()
        project.suite(CASES, suite={"default_checks": ["expected_fields"], "label_fields": ["route"]})
        team.accept(project.commit())
        team.app("login")
        team.land()
        team.app("login", "refund")
        team.propose()
        team.run()
        (scratch / "artifact.zip").write_bytes(github.artifacts[0].data)
    shutil.unpack_archive(scratch / "artifact.zip", scratch / "artifact")
    return project
