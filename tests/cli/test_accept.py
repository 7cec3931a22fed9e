import json

import pytest

FILE = "evals/baselines/accepted.json"
CASES = [
    {"id": name, "input": name, "critical": name == "vital", "checks": ["expected_fields"], "expected": {"ok": True}}
    for name in ("vital", "a", "b", "c")
]


def version(project, failing=(), model="m-1"):
    project.answers({c["id"]: {"answer": {"ok": c["id"] not in failing}, "model": model} for c in CASES})
    return project.commit()


def accepted(project):
    return json.loads((project.path / FILE).read_text())


@pytest.fixture(autouse=True)
def _suite(project):
    project.write(".gitignore", "")
    project.write("prompt.md", "Be right.")
    app = {"python": "app:answer", "reply": {"output": "answer", "model": "model"}, "prompts": ["prompt.md"]}
    project.suite(CASES, app=app, profiles={"quick": {"cases": ["a"]}})


def test_it_records_the_commit_and_then_shows_what_changed(project):
    first = version(project)
    assert project.cli("accept").code == 0
    record = accepted(project)
    assert (record["commit"], record["metrics"]["total"], record["models"]["app"]) == (first, 4, ["m-1"])
    assert record["digests"].keys() >= {"cases", "config", "rubrics", "prompts"}
    assert project.cli("accept").code == 0  # its own files don't make the tree dirty

    project.write("prompt.md", "Be quick.")
    second = version(project, ["b"], "m-2")
    result = project.run(command="accept")
    assert (result.code, result.report["regressed"], result.report["baseline"]["commit"]) == (0, ["b"], first)
    assert f"Changed since `{first[:7]}`: prompts" in result.stdout
    assert "m-1 → m-2" in result.stdout
    assert (accepted(project)["commit"], accepted(project)["failing"]) == (second, ["b"])
    assert result.report["run"]["reused"] == {}


def test_an_older_commit_runs_its_own_code_and_a_branch_gets_a_warning(project):
    first = version(project)
    project.git("switch", "-qc", "topic")
    version(project, ["a"])
    older = project.cli("accept", "main")
    assert (accepted(project)["commit"], accepted(project)["metrics"]["overall_pass_rate"]) == (first, 1)
    assert "squash" not in older.text
    assert "squash" in project.cli("accept").stderr


def test_refusals_leave_the_baseline_alone(project):
    assert "commit the app" in project.cli("accept").stderr
    version(project, ["vital"])
    assert project.cli("accept").code == 1
    assert project.cli("accept", "nowhere").code == 2
    project.write("app.py", "def answer(text):\n    return {'vital': {'answer': {'ok': True}}}[text]\n")
    dirty = project.cli("accept")
    assert (dirty.code, "app.py" in dirty.stderr) == (2, True)
    project.commit()
    assert "didn't answer every case" in project.cli("accept").stdout
    project.suite(CASES, budget={"calls": 2})
    project.commit()
    assert project.cli("accept").code == 3
    assert not (project.path / FILE).exists()


@pytest.mark.parametrize("last", ["gone", "damaged", "won't start", "always raises"])
def test_a_last_baseline_that_is_no_use_can_be_replaced(project, last):
    project.write("app.py", "import nothing" if last == "won't start" else "def answer(text):\n    raise OSError")
    old = project.commit()
    content = json.dumps({"format": 1, "commit": "f" * 40 if last == "gone" else old})
    project.write(FILE, "{" if last == "damaged" else content)
    new = version(project)
    result = project.cli("accept")
    assert (result.code, accepted(project)["commit"]) == (0, new)
    assert "compar" in result.stdout


def test_a_commit_that_works_only_with_ignored_files_is_refused_until_they_are_shared(project):
    project.write(".gitignore", "weights\n")
    project.write("weights", "")
    project.write("app.py", "open('weights')\ndef answer(text):\n    return {'ok': True}\n")
    project.suite([case | {"critical": False} for case in CASES])
    project.commit()
    refused = project.cli("accept")
    assert (refused.code, (project.path / FILE).exists()) == (1, False)
    assert "app.shared_files" in refused.stdout
    project.suite(CASES, app={"python": "app:answer", "shared_files": ["weights"]})
    project.commit()
    assert project.cli("accept").code == 0
