import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from jsonschema import validate

from tests.support.components import program
from tests.support.project import REPOSITORY

ROUTER = """
    def route(text):
        return {"category": "billing" if "charged" in text else "other", "urgent": "twice" in text, "about": text}
"""
SERVER = """
    import http.server, json, os

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"size": len(asked["input"]["q"])}).encode())

    http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
PYTHON = shlex.quote(sys.executable)


def files(project):
    paths = (path for path in project.path.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(path.relative_to(project.path)): path.read_text() for path in paths}


def works(project, *args, suite=(), stdin=""):
    result = project.cli("init", *args, *suite, stdin=stdin)
    assert result.code == 0, result.text
    run = project.run(*suite)
    assert run.code == 0, run.text
    return result


def test_from_an_app_to_a_gate_that_notices(project):
    project.write("router.py", ROUTER)
    works(project, stdin="router.py:route\n")
    assert "0 warnings" in project.cli("validate").stdout
    written = files(project)
    config = yaml.safe_load(written["evals/config.yaml"])
    assert "thresholds" not in config
    editor_schema = written["evals/config.yaml"].partition("$schema=./")[2].split()[0]
    validate(config, json.loads(written[f"evals/{editor_schema}"]))
    assert json.loads(written["evals/schemas/answer.schema.json"])["required"] == ["category", "urgent", "about"]

    assert project.cli("init", "--app", "router:other").code == 2
    assert files(project) == written

    base = project.commit()
    project.commit()
    project.write("router.py", ROUTER.replace('"billing"', '"other"'))
    assert project.run("--baseline", base).report["regressed"] == ["problem"]


def test_nothing_of_a_secret_or_a_person_is_written(project):
    key = "sk-" + "proj-" + "Ab3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6kL9n"
    answer = {"type": key, "customer": "Quenby", "status": "quenby@mail.net", "by": {"quenby@mail.net": 1}}
    project.write("app.py", f"def answer(text):\n    return {answer!r}\n")
    result = works(project, "--app", "app:answer")
    written = "".join(text for name, text in files(project).items() if name != "app.py") + result.text
    assert "quenby" not in written.lower()
    assert key[10:] not in written
    assert "add the check no_sensitive_data" in result.stdout


def test_a_text_command_in_another_folder_keeps_what_is_there(project):
    project.write("cli.py", "import json, sys\nprint('You said', json.load(sys.stdin)['input'])\n")
    project.write(".github/workflows/evals-qa-chat.yml", "mine")
    suite = ("--suite", "qa/chat")
    assert "left as it is" in works(project, "--command", f"{PYTHON} cli.py", suite=suite).stdout
    assert files(project)[".github/workflows/evals-qa-chat.yml"] == "mine"
    project.write("cli.py", "print('MoonTurnip')\n")
    assert list(project.run(*suite).failures("injection")) == ["no_instruction_following"]


def test_a_service_with_inputs_of_its_own(project):
    project.write("server.py", SERVER)
    works(project, "--url", "http://127.0.0.1:{port}/", "--start", f"{PYTHON} server.py", "--input", '{"q": "why"}')
    assert json.loads(files(project)["evals/schemas/answer.schema.json"])["properties"] == {"size": {"type": "number"}}


def test_a_service_with_a_body_of_its_own(project):
    project.write("server.py", SERVER.replace('["input"]["q"]', '["question"]'))
    url, start = "http://127.0.0.1:{port}/", f"{PYTHON} server.py"
    for body in ("question", '{"question": "always the same"}'):
        result = project.cli("init", "--url", url, "--start", start, "--body", body)
        assert (result.code, "{input} in a string" in result.stderr) == (2, True), body
    works(project, stdin=f'{url}\n{start}\n{{"question": "{{input}}"}}\n')


def test_the_baseline_gets_an_env_file_that_git_ignores(project):
    project.write(".gitignore", ".env\n")
    project.write(".env", "GREETING=good-morning\n")
    project.write("app.py", "SETTINGS = open('.env').read()\n\ndef answer(text):\n    return 'Hello'\n")
    said = project.cli("init", "--app", "app:answer").stdout
    assert "GREETING" in said
    assert "good-morning" not in said
    assert project.run("--baseline", project.commit()).code == 0


@pytest.mark.component
def test_the_baseline_of_a_node_app_gets_its_packages_and_its_build(project):
    program("npm")
    project.write(".gitignore", "node_modules\nbuilt.js\n")
    manifest = {"dependencies": {"word": "file:word"}, "scripts": {"build": "cp cli.js built.js"}}
    project.write("package.json", json.dumps(manifest))
    project.write("word/package.json", '{"name": "word", "version": "1.0.0"}')
    project.write("word/index.js", "module.exports = 'Hello'")
    project.write("cli.js", "console.log(require('word'))")
    project.env |= {"npm_config_offline": "true", "npm_config_update_notifier": "false"}
    assert project.cli("init", "--command", "node built.js", "--input", "hi", "--no-call").code == 0
    result = project.run("--baseline", project.commit())
    assert result.code == 0, result.text
    assert project.git("status", "--porcelain") == ""


def test_another_toolchain_is_left_to_the_user(project):
    assert "`app.setup`" in project.cli("init", "--command", "ruby cli.rb", "--no-call").stdout


def test_a_spreadsheet_whose_labels_are_spelt_otherwise_is_told_so(project):
    project.write("router.py", ROUTER)
    project.write("sheet.csv", "\ufeffNo.;Customer Message;Team\r\n17;charged;Billing\r\n;;\r\n".encode())
    said = project.cli("init", "--app", "router:route", "--csv", "sheet.csv").stdout
    assert 'example 1: `category` is `"billing"`, expected `"Billing"`' in said
    assert "A run is blocked until" in said


def test_a_table_is_mapped_by_names_and_by_values(project):
    project.write("router.py", ROUTER)
    rows = ["charged twice,billing,true,x", "charged,billing,false,x", "hello,other,false,x", "refund,billing,false,x"]
    project.write("examples.csv", "\n".join(["Ticket,label,Urgent,source", *rows]))
    result = works(project, "--app", "router:route", "--csv", "examples.csv")
    config = yaml.safe_load(files(project)["evals/config.yaml"])
    fields = {"input": "Ticket", "expected.category:text": "label", "expected.urgent": "Urgent"}
    assert config["suite"]["case_files"][0]["fields"] == fields
    assert config["thresholds"]["overall_pass_rate"] == {"minimum": 0.05}  # four examples say little
    assert "`source`" in result.stdout
    project.commit()
    project.write("router.py", ROUTER.replace('"billing"', '"other"'))
    assert project.run("--baseline", "HEAD").code == 1


@pytest.mark.parametrize(("answer", "check"), [("'valid'", "equals"), ("'It is valid.'", "contains")])
def test_a_table_of_text_answers(project, answer, check):
    project.write("app.py", f"def answer(text):\n    return {answer}\n")
    project.write("examples.csv", "Question,Expected answer\nIs it?,Valid\n")
    works(project, "--app", "app:answer", "--csv", "examples.csv")
    assert check in yaml.safe_load(files(project)["evals/config.yaml"])["suite"]["default_checks"]


def test_an_app_that_cannot_be_called_writes_nothing_unless_told(project):
    project.write("app.py", "def answer(text):\n    raise OSError('no key')\n")
    before = files(project)
    for args, said in [((), "--app"), (("--app", "app"), "module:function"), (("--app", "app:answer"), "no key")]:
        result = project.cli("init", *args)
        assert (result.code, said in result.stderr, files(project)) == (2, True, before), args
    assert project.cli("init", "--app", "app:answer", "--no-call").code == 0
    assert project.run().code == 1


@pytest.fixture
def workflow(project):
    project.write("requirements.txt", "openai\n")
    assert project.cli("init", "--app", "app:answer", "--no-call").code == 0
    return project.path / ".github/workflows/evals.yml"


def test_the_workflow_is_the_documented_one(workflow):
    documented = (REPOSITORY / "docs/reference/action.md").read_text().partition("```yaml\n")[2].partition("```")[0]
    assert yaml.safe_load(workflow.read_text()) == yaml.safe_load(documented)
    accepting = (REPOSITORY / "docs/workflows/accept.yml").read_text()
    assert workflow.with_name("evals-accept.yml").read_text() == accepting


@pytest.mark.component
@pytest.mark.parametrize(
    "linter",
    [["actionlint"], ["zizmor", "--offline"]],
    ids=["actionlint", "zizmor"],
)
def test_the_workflow_passes_the_linters(workflow, linter):
    found = shutil.which(linter[0], path=Path(sys.executable).parent) or program(linter[0])
    done = subprocess.run([found, *linter[1:], workflow], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
