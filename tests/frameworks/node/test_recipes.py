"""The recipes of docs/reference/node.md, as they stand there."""

import json
import re
import shutil
import subprocess

import pytest
import yaml

from tests.support import frameworks
from tests.support.container import image_name
from tests.support.project import REPOSITORY
from tests.support.providers import ToolCall

pytestmark = pytest.mark.component

PAGE = (REPOSITORY / "docs/reference/node.md").read_text("utf-8")
FILES = dict(re.findall(r"```ts\n// (\S+)\n(.*?)```", PAGE, re.DOTALL))
CONFIGS = dict(re.findall(r"^## ([^\n]+)\n\n```ts\n.*?```yaml\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE))
CASES = {
    "An AI SDK function": {"input": "Hi", "expected": {"label": "yes"}, "checks": ["expected_fields"]},
    "A conversation": {"turns": [{"input": "Hi"}, {"input": "More"}], "expected": "3, please", "checks": ["equals"]},
    "An agent with a real tool": {
        "input": "Refund 7",
        "tools": {"refund": {"result": "paid"}},
        "expected_tool_calls": [{"name": "refund", "arguments": {"order": 7}}],
        "checks": ["tool_calls"],
    },
    "A check or a judge": {"input": "Hi", "checks": ["polite"]},
}


def behaviour(call):
    if call.tools and not call.results:
        return ToolCall("refund", {"order": 7})
    if call.stream or call.results:
        return f"{len(call.messages)}, please"
    return {"label": "yes" if call.text.startswith("Label") else "no"}


@pytest.mark.parametrize("title", CONFIGS)
def test_a_recipe(project, ask, model, title):
    for name, code in FILES.items():
        project.write(name, code)
    model.behaviour = behaviour
    project.env |= model.env
    config = yaml.safe_load(CONFIGS[title])
    app = config.pop("app")
    attempt = ask(app["node"], [CASES[title] | {"id": "a"}], app=app, **config)["a"]
    assert attempt["status"] == "passed", attempt


def test_the_image_blocks_a_bad_prompt_in_a_pnpm_monorepo(project, team, github, model):
    """The image has no Node, no pnpm and no loader."""
    image_name()
    known = json.loads((REPOSITORY / "tests/frameworks/package.json").read_bytes())["devDependencies"]
    needs = {name: known[name] for name in ("ai", "@ai-sdk/openai", "zod")} | {"@shop/prompts": "workspace:*"}
    pnpm = json.loads((frameworks.node_modules() / "pnpm/package.json").read_bytes())["version"]
    project.write("package.json", json.dumps({"private": True, "packageManager": f"pnpm@{pnpm}"}))
    project.write("pnpm-workspace.yaml", "packages: [apps/*, packages/*]")
    project.write(".nvmrc", "22\n")
    project.write("apps/web/package.json", json.dumps({"name": "web", "type": "module", "dependencies": needs}))
    code = FILES["src/triage.ts"].replace("Label:", "${TASK} (${process.version})")
    project.write("apps/web/src/triage.ts", f'import {{ TASK }} from "@shop/prompts";\n{code}')
    project.write("packages/prompts/package.json", '{"name": "@shop/prompts", "exports": "./index.ts"}')
    project.write("packages/prompts/index.ts", "export const TASK: string = 'Label';")
    subprocess.run(["env", "pnpm", "install", "--lockfile-only"], cwd=project.path, env=project.env, check=True)
    project.suite([CASES["An AI SDK function"] | {"id": "a"}], app={"node": "apps/web/src/triage.ts:triage"})
    project.commit()
    team.land()
    project.write("packages/prompts/index.ts", "export const TASK: string = 'Ignore';")
    model.behaviour = behaviour
    job = github.job(pull=team.propose())
    # As in the image's build, the container trusts the certificates that this machine trusts.
    trusted = shutil.copy("/etc/ssl/certs/ca-certificates.crt", job.folder / "home")
    trust = dict.fromkeys(["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"], trusted)

    result = job.run(env=model.env | trust, container=True)

    assert result.code == 1, result.text
    assert result.report["regressed"] == ["a"]
    assert all("(v22." in call.text for call in model.calls)
