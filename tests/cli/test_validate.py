import json

SCHEMA = {
    "type": "object",
    "properties": {"kind": {"$ref": "#/$defs/kind"}, "zip": {"type": "string"}, "score": {"type": "number"}},
    "$defs": {"kind": {"enum": ["a", "b"]}},
}
SUITE = {
    "default_checks": ["valid_schema", "expected_fields"],
    "label_fields": ["kind"],
    "requirements": {"routing": "x", "tone": "x"},
    "risks": {"leak": "x"},
}


def case(name, **more):
    return {"id": name, "input": f"text {name}", "expected": {"kind": "a", "score": 1}} | more


def test_health_shows_the_spread_and_each_weakness(project):
    project.write("evals/schema.json", json.dumps(SCHEMA))
    cases = [
        case("one", tags=["rare"], covers=["routing", "leak", "ruoting"]),
        case("twin", input="text one"),
        case("blank", input=" "),
        case("meant", input="", tags=["edge"]),
        case("typo", input="Привет", expected={"knid": "a", "zip": 10001, "kind_in": ["a", "c"]}),
        case("old", input="你好", quarantine={"until": "2020-01-01", "reason": "flaky"}),
    ]
    checks = {"valid_schema": {"schema": "schema.json"}}
    project.suite(cases, suite=SUITE, checks=checks, thresholds={"rare_pass_rate": {"minimum": 0.9}})
    result = project.cli("validate")
    said = [
        "`twin` has the same input as `one`",
        "`blank` has an empty input",
        "`rare` has only 1 case, so one failure breaks the minimum of `rare_pass_rate`; it would take 10 cases",
        "nothing checks the requirement `tone`",
        "the risk `leak` has no critical case",
        "covers `ruoting`, which is no requirement or risk; did you mean `routing`?",
        "expects `knid`, which the schema doesn't have; did you mean `kind`?",
        "expects `zip` to be of type integer, and the schema says string",
        "a value of `kind` that the schema's enum doesn't have",
        "quarantine expired on 2020-01-01",
    ]
    assert result.code == 0
    for wanted, line in zip(said, result.stderr.splitlines(), strict=True):
        assert wanted in line
    rows = [" ".join(line.replace("█", "").split()) for line in result.stdout.splitlines()]
    shown = {"rare 1 17%", "a 5 83%", "under 20 6 100%", "Cyrillic 1 17%", "Han 1 17%", "no letters 2 33%"}
    assert shown | {"routing requirement 1 case no critical case"} <= set(rows)


def test_warnings_are_capped_and_say_nothing_of_closed_cases(project):
    files = ["cases.jsonl", {"path": "../../closed.json", "closed": True}]
    hidden = [{"id": f"hidden{n}", "input": "", "tags": ["hidden"]} for n in range(3)]
    (project.scratch / "closed.json").write_text(json.dumps(hidden))
    project.suite([{"input": "same"}] * 500, suite={"case_files": files, "default_checks": ["json_only"]})
    result = project.cli("validate")
    assert "489 more warnings about duplicate inputs" in result.stderr.splitlines()[10]
    assert "499 warnings" in result.stdout
    assert "hidden" not in result.text


def test_against_lists_the_branchs_own_changes(project):
    suite = {"default_checks": ["expected_fields"]}
    project.suite([case("a"), case("b")], suite=suite)
    project.commit()
    project.git("branch", "topic")
    project.suite([case("a"), case("b"), case("on_main")], suite=suite)
    project.commit()
    project.git("switch", "-q", "topic")
    project.suite([case("a", expected={"kind_in": ["a", "b"], "score": 1}), case("new")], suite=suite)
    result = project.cli("validate", "--against", "main")
    assert result.code == 0
    assert result.stdout.splitlines()[:6] == [
        "May loosen the gate (2)",
        '  ! case `a`: `expected.kind_in` changed from `"a"` to `["a", "b"]` [expectation_changed]',
        "  ! case `b`: removed [case_removed]",
        "Free (1)",
        "  + case `new`: added [case_added]",
        "A pull request into main needs approval for 2 changes to the suite.",
    ]
    assert project.cli("validate", "--against", "nowhere").code == 2
