import json


def test_a_spreadsheet_export_is_run_as_written(project):
    project.answers({" I paid; twice\r\nhelp": {"category": "billing", "human": True}, "007": {"category": "other"}})
    entry = {"path": "tickets.csv", "fields": {"input": "text", "expected.category": "label"}, "tags": ["imported"]}
    project.suite([], suite={"case_files": [entry], "default_checks": ["expected_fields"]})
    rows = [
        "\ufeffID;Text;Label;Owner;expected.human",
        '007;" I paid; twice\r\nhelp";billing;x;TRUE',
        ";;;;",
        "no;007;spam;;",
    ]
    project.write("evals/tickets.csv", "\r\n".join(rows).encode())
    project.commit()
    result = project.run("--no-baseline")
    assert result.code == 1, result.text
    statuses = {case["id"]: (case["candidate"]["status"], case["tags"]) for case in result.report["cases"]}
    assert statuses == {"007": ("passed", ["imported"]), "no": ("failed", ["imported"])}


def test_validate_tells_the_faults_of_every_file_at_once(project):
    project.answers({})
    project.write(
        "evals/config.yaml",
        """\
        suite:
          case_files: [a.jsonl, b.yaml, c.csv]
          default_checks: [json_only]
        app: {python: "app:answer"}
        thresholds:
        generation: {seed: 1, seed: 2, temprature: 0}
        """,
    )
    project.write("evals/a.jsonl", json.dumps({"input": "a"}) + '\n{"input": "\\ud800"}\n')
    project.write("evals/b.yaml", "- input: b\n  critcal: true\n")
    project.write("evals/c.csv", "input,expected.n\nc,1\nd,n/a\n")
    result = project.cli("validate")
    assert result.code == 2
    for words in [
        "config.yaml:6: duplicate key `seed`",
        "did you mean `temperature`?",
        "a.jsonl:2: not valid JSON: `\\ud800`",
        "b.yaml:2: unknown key `critcal`; did you mean `critical`?",
        "c.csv:3: `expected.n` mixes types",
    ]:
        assert words in result.text


def test_equal_inputs_without_ids_may_stand_in_two_files(project):
    project.answers({})
    project.suite([{"input": "a"}], suite={"case_files": ["cases.jsonl", "more.csv"], "default_checks": ["json_only"]})
    project.write("evals/more.csv", "input\na\n")
    result = project.cli("validate")
    assert result.code == 0, result.text
