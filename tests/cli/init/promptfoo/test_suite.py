"""`init --promptfoo` from a config to a gate."""

import re
import shlex
import shutil

import pytest

from tests.support.project import REPOSITORY, public_data
from tests.support.promptfoo import imported, stored, write_config
from tests.support.providers import KEY, model  # noqa: F401

pytestmark = pytest.mark.slow

HAS_A = [{"type": "contains", "value": "a"}]
BASE = {"prompts": ["{{q}}"], "providers": ["openai:gpt-4.1-mini"], "tests": [{"vars": {"q": "a"}, "assert": HAS_A}]}


@pytest.fixture
def shop(project, model):  # noqa: F811
    project.env |= model.env
    return project


def test_the_page_shows_what_is_written(shop, model):  # noqa: F811
    config, case = re.findall(r"```yml\n(.*?)```", (REPOSITORY / "docs/reference/promptfoo.md").read_text(), re.DOTALL)

    result = imported(shop, config, {"prompt.txt": "Be brief. {{ question }}\n"})

    assert (shop.path / "evals/cases/tests.yaml").read_text() == case
    assert stored(shop, "config.yaml")["app"]["prompt"]["file"] == "prompt.txt"
    assert "evalveto compare --ref . --model anthropic:OTHER-MODEL" in result.stdout
    assert "secrets.OPENAI_API_KEY" in (shop.path / ".github/workflows/evals.yml").read_text()
    assert model.requests == []


PROVIDER = "from words import KEEP\ndef call_api(prompt, options, context):\n    return {'output': KEEP + prompt}\n"
EDITS = {
    "a prompt": ({"prompts": ["file://p.txt"]}, {"p.txt": "keep {{q}}"}),
    "a chat": ({"prompts": ["p.yaml"]}, {"p.yaml": "- {role: user, content: 'keep {{q}}'}"}),
    "a message's file": (
        {"prompts": ["file://chat.json"]},
        {"p.txt": "keep {{q}}", "chat.json": '[{"role": "user", "content": "file://p.txt"}]'},
    ),
    "a variable's file": (
        {"prompts": ["{{rules}} {{q}}"], "defaultTest": {"vars": {"rules": "file://r.md"}}},
        {"r.md": "keep"},
    ),
    "one of a file's prompts": ({"prompts": ["p.txt"]}, {"p.txt": "---\nkeep {{q}}\n---\nkeep that {{q}}"}),
    "a chat for an adapter": (
        {"prompts": ["p.yaml"], "providers": ["echo"]},
        {"p.yaml": "- {role: user, content: 'keep {{q}}'}"},
    ),
    "a variable's YAML": (
        {"prompts": ["{{system}} {{q}}"], "defaultTest": {"vars": {"system": "file://s.yaml"}}},
        {"s.yaml": "{tone: keep, since: 2024-01-02}"},
    ),
    "a provider's module": ({"providers": ["file://a/p.py"]}, {"a/words.py": "KEEP = 'keep'", "a/p.py": PROVIDER}),
}


@pytest.mark.parametrize(("config", "files"), EDITS.values(), ids=EDITS)
def test_an_edit_of_the_teams_own_file_is_gated(shop, config, files):
    tests = [{"description": "kept", "vars": {"q": "a"}, "assert": [{"type": "contains", "value": "keep"}]}]
    imported(shop, BASE | {"tests": tests} | config, files)
    shop.git("checkout", "-qb", "change")
    name, text = next(iter(files.items()))
    shop.write(name, text.replace("keep", "drop"))
    shop.commit()

    result = shop.run("--baseline", "main")

    assert (result.code, result.report["regressed"]) == (1, ["kept"]), result.text
    assert name not in shop.cli("validate", "--against", "main").text  # it needs no approval


@pytest.mark.parametrize(("row", "is_compared"), [("a message's file", True), ("a variable's file", False)])
def test_the_pull_request_with_the_import_passes(team, model, row, is_compared):  # noqa: F811
    config, files = EDITS[row]
    write_config(team.project, BASE | config, files)
    team.land()
    imported(team.project, BASE | config, files)
    team.propose()

    result = team.run(env=model.env)

    assert result.code == 0, result.text
    assert bool(result.report["cases"][0].get("baseline")) == is_compared


def test_tests_are_found_wherever_they_stand(project):
    config = """
        prompts: ['{{q}}']
        providers: [echo]
        defaultTest: file://default.yaml
        assertionTemplates: {short: {type: word-count, value: {max: 9}}}
        tests:
          - vars: {q: [one, two], list: [[1], [2]]}
            assert: [$ref: '#/assertionTemplates/short']
          - vars: {q: 'file://texts/*'}
          - vars: vars.yaml
          - {vars: {q: '{{greeting}} {{unknown}}'}, options: {disableDefaultAsserts: true}, assert: [{type: is-json}]}
          - file://more/*.{json,jsonl}
          - rows.csv
          - file://made.py:tests
          - {vars: {q: fixed}, providerOutput: a}
        scenarios:
          - {config: [vars: {greeting: Hej}], tests: [vars: {q: '{{greeting}}!'}]}
    """
    files = {
        "default.yaml": "{vars: {greeting: Hi}, assert: [{type: not-contains, value: sorry}]}",
        "texts/1.txt": " first\n",
        "texts/2.ts": "second",
        "vars.yaml": "q: '1e3'",
        "more/a.json": '[{"vars": {"q": "\\ud83d\\ude00"}}]',
        "more/b.jsonl": '{"vars": {"q": "line"}}\n',
        "rows.csv": 'q,__expected1,__expected2,__description\nrow,note: x,"icontains-any: a, b",A row\n',
    }

    result = imported(project, config, files)

    cases = [case for name in stored(project, "config.yaml")["suite"]["case_files"] for case in stored(project, name)]
    asked = ["one", "two", "first", "second", "1e3", "Hi {{unknown}}", "Hej!", "😀", "line", "row"]
    assert [case["input"]["q"] for case in cases] == asked
    assert cases[0]["input"] == {"greeting": "Hi", "q": "one", "list": [[1], [2]]}
    assert cases[0]["checks"][1] == {"length": {"maximum": 9, "unit": "words"}, "exact": True}
    assert cases[5]["checks"] == [{"is_json": {}}]
    assert cases[-1]["checks"][1:] == [
        {"equals": "note: x", "exact": True},
        {"contains": {"any": ["a", "b"]}, "ignore_case": True, "exact": True},
    ]
    assert "yaml:14: tests left out: those of file://made.py:tests come from code" in result.stderr
    assert "yaml:15: test left out: it has a fixed `providerOutput`" in result.stderr


@pytest.mark.parametrize(
    ("name", "rows", "more"),
    [
        ("t.csv", "q,id\nab,1\nba,2\n", "no,3\n"),
        ("t.yaml", "- vars: {q: ab}\n- vars: {q: ba}\n", "- vars: {q: 'no'}\n"),
    ],
    ids=["csv", "yaml"],
)
def test_a_file_of_plain_rows_stays_in_use(project, name, rows, more):
    config = BASE | {"providers": ["echo"], "tests": f"file://{name}", "defaultTest": {"assert": HAS_A}}
    imported(project, config, {name: rows})
    project.write(name, rows + more)

    cases = project.run("--no-baseline").report["cases"]

    assert sorted(case["candidate"]["status"] for case in cases) == ["failed", "passed", "passed"]


def test_what_promptfoo_reads_as_no_text_is_listed(project):
    rows = [
        f"- {{vars: {{q: {value}}}, assert: [{{type: is-json}}]}}" for value in ("2024-01-02", "007", "'007 b'", "7")
    ]

    result = imported(project, "\n".join(["providers: [echo]", "prompts: ['{{q}}']", "tests:", *rows]))

    assert re.search(r"yaml:4: .*a date or a number.*\(also at 5\)", result.stderr), result.stderr


def test_a_missing_package_is_named_with_its_case(project):
    needs = {"type": "python", "value": "import nosuchpkg\nreturn True"}
    tests = [{"description": "needy", "vars": {"q": "a"}, "assert": [needs]}]
    imported(project, BASE | {"providers": ["echo"], "tests": tests})

    assert re.search("`needy`.*No module named 'nosuchpkg'", project.run("--no-baseline").text)


def test_text_stays_text(project):
    texts = [
        "\"\"\"\n''' \\ ${x}",
        "a: b # c",
        "007",
        "1e3",
        "null",
        " lead",
        "end\n\n\n",
        "a\x85b\u2028c\r\n.",
        "\x00",
        "...",
    ]
    name = 'it\'s "ü" 😀 true.py'
    tests = [
        {"description": text, "vars": {"q": text + "\n"}, "assert": [{"type": "equals", "value": text}]}
        for text in texts
    ]
    provider = "def call_api(prompt, options, context):\n    return {'output': prompt}\n"
    imported(project, BASE | {"providers": [f"file://{name}"], "tests": tests}, {name: provider})

    result = project.run("--no-baseline")

    assert [case["candidate"]["status"] for case in result.report["cases"]] == ["passed"] * len(texts), result.text


def test_no_secret_is_copied(project):
    headers = {"Authorization": f"Bearer {KEY}", "X-Team": "{{ env.TEAM }}"}
    provider = {"id": "openai:gpt-4.1-mini", "config": {"apiKey": KEY, "headers": headers}}
    project.env["TEAM"] = KEY

    grader = {"id": "openai:grader", "config": {"apiKey": f"{KEY}-2", "apiBaseUrl": f"http://a:{KEY}@127.0.0.1/v1"}}
    default = {"assert": [{"type": "llm-rubric", "value": "It is polite.", "provider": grader}]}

    result = imported(
        project, BASE | {"providers": [provider], "defaultTest": default, "env": {"MY_TOKEN": KEY, "REGION": "eu"}}
    )

    assert project.git("grep", "-l", KEY) == "promptfooconfig.yaml"
    assert KEY not in result.text
    assert "PROVIDER_AUTHORIZATION, TEAM, PROVIDER_API_KEY, PROVIDER_API_BASE_URL, PROVIDER_API_KEY_2" in result.stdout
    assert "PROVIDER_AUTHORIZATION" in stored(project, "config.yaml")["redaction"]["env"]
    assert stored(project, "config.yaml")["app"]["env"] == {"REGION": "eu"}


SECRET = "Hunter2"
HEADERS = {"Ocp-Apim-Subscription-Key": f"{SECRET}a", "Helicone-Auth": f"{SECRET}b", "X-Gate": "swordfish"}
REQUESTS = {
    "a mapping": {"headers": HEADERS, "body": {"q": "{{q}}", "pwd": "swordfish", "x": f"{SECRET}c", "pin": 918273}},
    "JSON as text": {"body": '{"q": "{{q}}", "pwd": "swordfish", "tone": "dry"}'},
    "a form": {"body": f"q={{{{ q }}}}&x={SECRET}c"},
    "a query": {"url": f"http://127.0.0.1/ask?q={{{{q}}}}&code={SECRET}d", "queryParams": {"x": f"{SECRET}e"}},
    "a path": {"url": f"http://127.0.0.1/hooks/{SECRET * 3}", "body": {"q": "{{q}}"}},
    "a raw request": {"request": "POST /ask HTTP/1.1\nX-Gate: swordfish\n\n{{q}}"},
    "a default": {"headers": {"X-Auth": "{{ env.A | default('swordfish') }}"}, "body": {"q": "{{q}}"}},
    "a file": {"body": "file://promptfoo-body.json"},
    "a test's variable": {"headers": {"Authorization": "Bearer {{login}}"}, "body": {"q": "{{q}}"}},
}


@pytest.mark.parametrize("row", REQUESTS)
def test_only_what_is_evidently_harmless_is_copied(project, row):
    provider = {"id": "http", "config": {"url": "http://127.0.0.1/ask", "method": "POST"} | REQUESTS[row]}
    env = {"DB_PASS": "swordfish", "GH_PAT": f"{SECRET}f", "OTHER": "swordfish", "LOG_LEVEL": "debug", "RETRIES": 3}
    code = {"type": "python", "value": "True", "config": {"apiKey": f"{SECRET}g"}}
    tests = [{"vars": {"q": "a"}, "assert": [*HAS_A, code]}]
    tests += [{"vars": {"q": "b", "login": f"{SECRET}h"}, "assert": HAS_A}] * (row == "a test's variable")
    files = {"promptfoo-body.json": '{"q": "{{q}}", "pwd": "swordfish"}'}

    result = imported(project, BASE | {"providers": [provider], "env": env, "tests": tests}, files)

    assert project.git("grep", "-lE", f"{SECRET}|swordfish|918273").split() == [*files, "promptfooconfig.yaml"]
    assert not re.search(f"{SECRET}|swordfish", result.text)
    assert re.search(r"\{\{ ?q ?\}\}", project.git("grep", "-h", "q", "evals/config.yaml", "evals/adapters/app.*"))
    app = stored(project, "config.yaml")["app"]
    assert app["env"].items() >= {"LOG_LEVEL": "debug", "RETRIES": "3"}.items()
    assert {"DB_PASS", "GH_PAT", "OTHER", *re.findall(r"PROVIDER_\w+", result.stderr)} <= {*app["requires_env"]}
    workflow = (project.path / ".github/workflows/evals.yml").read_text()
    assert [name for name in app["requires_env"] if f"secrets.{name} " not in workflow] == []


def test_an_adapter_without_its_key_makes_no_call(shop, model):  # noqa: F811
    imported(shop, BASE | {"defaultTest": {"options": {"prefix": "Hi "}}})
    del shop.env["OPENAI_API_KEY"]

    result = shop.run("--no-baseline")

    assert (result.code, model.requests) == (3, []), result.text
    assert "OPENAI_API_KEY" in result.text


def test_a_local_model_does_not_get_the_key_for_openai(shop, model):  # noqa: F811
    imported(shop, BASE | {"providers": [{"id": "ollama:chat:llama3:8b", "config": {"apiBaseUrl": model.origin}}]})

    assert shop.run("--no-baseline").code == 0
    assert model.calls[0].model == "llama3:8b"
    assert KEY not in str(model.calls[0].request.headers)


def test_the_printed_comparisons_run(shop, model):  # noqa: F811
    providers = ["openai:gpt-4.1-mini", "openai:chat:gpt-4.1", "anthropic:claude-haiku-4-5", "bedrock:nova"]
    config = BASE | {"providers": providers, "prompts": ["One {{q}}", "file://p.txt"]}
    result = imported(shop, config, {"p.txt": "It's {{q}}\n---\nTwo {{q}}\n"}, "--suite", "my evals")

    for line in re.findall(r"(?m)^evalveto (compare .*)", result.stdout):
        assert shop.cli(*shlex.split(line)).code == 0

    assert {(call.model, call.text) for call in model.calls} == {
        *((name, "One a") for name in ("gpt-4.1-mini", "gpt-4.1", "claude-haiku-4-5")),
        *(("gpt-4.1-mini", text) for text in ("Two a", "It's a")),
    }
    assert "provider not imported" in result.stderr


def test_another_prompt_gets_its_own_tests(project):
    prompts = [{"label": name, "raw": name + " {{q}}"} for name in ("first", "second")]
    tests = [{"prompts": [name], "vars": {"q": name}, "assert": HAS_A} for name in ("first", "second")]

    result = imported(project, BASE | {"prompts": prompts, "tests": tests}, {}, "--promptfoo-prompt", "second")

    assert [case["input"] for case in stored(project, "cases/tests.yaml")] == [{"q": "second"}]
    assert (project.path / "evals/prompts/second.txt").read_text() == "second {{q}}\n"
    assert "it is for another prompt" in result.stderr


BAD = {
    "has no `providers`; is it misspelt as `provider`?": {"provider": ["echo"]},
    "it has no `tests`": BASE | {"tests": None, "defaultTest": {"assert": HAS_A}},
    "it needs a `url`": BASE | {"providers": ["http"]},
    "its command seems to hold a secret": BASE | {"providers": ["exec: ./ask --api-key hunter2"]},
    "`transform` must be text": BASE | {"defaultTest": {"options": {"transform": 7}}},
    "`providers` is empty": BASE | {"providers": []},
    "a provider must be a name": BASE | {"providers": [7]},
    "file://gone.txt names no file": BASE | {"prompts": ["file://gone.txt"]},
    "gone.csv names no file": BASE | {"tests": "gone.csv"},
    "an assertion must be a mapping with a `type`": BASE | {"tests": [{"assert": ["contains"]}]},
    "leads back to itself": BASE | {"tests": {"$ref": "#/tests"}},
    "`_conversation` can't be imported": BASE | {"prompts": ["{{ _conversation | dump }}"]},
    "more tests than the limit": BASE | {"tests": [{"vars": {f"v{n}": list("abcdefghij") for n in range(30)}}]},
}


@pytest.mark.parametrize(("said", "config"), BAD.items(), ids=BAD)
def test_a_bad_config_is_refused_whole(project, said, config):
    write_config(project, config)

    result = project.cli("init", "--promptfoo", ".")

    assert result.code == 2
    assert re.search(rf"promptfooconfig.yaml(:\d+)?: .*{re.escape(said)}", result.stderr), result.stderr
    assert not (project.path / "evals").exists()


PUBLIC = {"AKS-Skills": 31, "argo": 3, "doen": 3, "eval-ception": 7, "filar": 50, "lookagain": 11}
PUBLIC |= {"meeting-summary-ai": 2, "tech-humanizer-skill": 9}


@pytest.mark.parametrize(("name", "cases"), PUBLIC.items(), ids=PUBLIC)
def test_public_configs_import_and_validate(project, name, cases):
    shutil.copytree(public_data(f"promptfoo/{name}"), project.path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    for folder in (project.path, *project.path.glob("**/")):
        folder.chmod(0o755)

    result = project.cli("init", "--promptfoo", next(project.path.glob("*/promptfooconfig.yaml")))

    assert f"Imported {cases} cases" in result.stdout, result.text
    assert project.cli("validate").code == 0
