"""What a report without whole answers says of which contents are equal."""

APP = """
def answer(text, tools):
    tools.call("look_up", {"order": 7})
    tools.call("refund", {"amount": %s if text == "changed" else 5})
    return %r if text == "changed" else "yes"
"""
TOOLS = {"look_up": {"result": "found"}, "refund": {"result": "done"}}


def likeness(result, name):
    return [result.attempt(name, side).get("likeness") for side in ("candidate", "baseline")]


def test_contents_are_numbered_within_a_case_and_a_cached_attempt_claims_nothing(project):
    cases = [{"id": name, "input": name, "tools": TOOLS, "checks": [{"contains": "y"}]} for name in ("same", "changed")]
    project.suite(cases)
    project.write("app.py", APP % (5, "yes"))
    before = project.commit()
    project.write("app.py", APP % (500, "yes!"))
    result = project.run("--baseline", before)
    # The answer, the two calls in the trace, and the same two in the ledger.
    assert likeness(result, "same") == [[0, 1, 2, 1, 2], [0, 1, 2, 1, 2]]
    assert likeness(result, "changed") == [[0, 1, 2, 1, 2], [3, 1, 4, 1, 4]]
    again = project.run("--baseline", before)
    assert again.attempt("same", "baseline")["cached"]
    assert likeness(again, "same") == [[0, 1, 2, 1, 2], None]
    assert "likeness" not in project.run("--no-baseline").attempt("same")
