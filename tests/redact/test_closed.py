import json

from tests.support.tickets import cases, compared


def test_a_closed_set_counts_and_only_its_totals_are_published(project):
    hidden = [case | {"id": f"private{at}", "input": f"confidential{at}"} for at, case in enumerate(cases(4))]
    (project.scratch / "held-out.jsonl").write_text("\n".join(map(json.dumps, hidden)))
    project.env["CLOSED_CASES"] = str(project.scratch)
    files = ["cases.jsonl", {"path": "${CLOSED_CASES}/held-out.jsonl", "closed": True, "tags": ["closed"]}]
    after = {"other": {"confidential1": {"label": "confidential"}}, "raises": ["confidential2"]}
    views = [f"--{kind}={project.scratch}/out.{kind}" for kind in ("markdown", "html", "junit")]
    settings = {"suite": {"case_files": files}, "report": {"include_raw_outputs": True}}
    result = compared(project, cases(2), None, after, *views, **settings)
    assert (result.code, len(result.report["regressed"])) == (1, 2)
    assert (result.report["tags"]["closed"]["cases"], result.report["tags"]["closed"]["delta"]) == (4, -0.5)
    published = [result.text, json.dumps(result.report), *(f.read_text() for f in project.scratch.glob("out.*"))]
    for word in ("private", "confidential", "held-out", "no route"):
        assert not any(word in text for text in published), word
    assert not list(project.scratch.glob("cache/results/*"))
    assert (
        project.run(project.scratch / "report.json", command="merge", output="again.json").report["tags"]
        == result.report["tags"]
    )
