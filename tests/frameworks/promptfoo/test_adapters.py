"""Imported prompts, providers and assertions, against what promptfoo sends and says."""

import json
import os

import pytest

from tests.support import frameworks
from tests.support.github_http import Loopback, Reply
from tests.support.promptfoo import (
    BUILT_IN,
    IN_NODE,
    IN_PYTHON,
    differences,
    imported,
    live_results,
    our_results,
    run_promptfoo,
    stored,
    write_config,
)
from tests.support.providers import ToolCall, model  # noqa: F401

pytestmark = pytest.mark.component
live = pytest.mark.skipif("EVALVETO_TEST_PROMPTFOO" not in os.environ, reason="EVALVETO_TEST_PROMPTFOO is not set")


@pytest.fixture(scope="session")
def fetched_tools(tmp_path_factory):
    return tmp_path_factory.mktemp("tools")


@pytest.fixture
def project(project, model, fetched_tools):  # noqa: F811
    def echo(call):
        """Tells all that it was sent."""
        settings = {key: call.request.json.get(key) for key in ("model", "temperature", "max_tokens")}
        said = " | ".join(f"{message.role}: {message.text}" for message in call.messages)
        if "response_format" in call.request.json:
            return {"said": said}
        return ToolCall(call.tools[0], {}) if call.tools else f"{' '.join(map(str, settings.values()))} | {said}"

    model.behaviour = echo
    project.env |= frameworks.env() | model.env
    project.write(".gitignore", "reports/\nnode_modules\n__pycache__/\n")
    (project.scratch / "cache").mkdir()
    (project.scratch / "cache/tools").symlink_to(fetched_tools)
    return project


@pytest.fixture
def service(project):
    def serve(request):
        return Reply(200, {"reply": {"text": f"{request.target} {json.dumps(request.json, ensure_ascii=False)}"}})

    server = Loopback(serve)
    project.env |= {"SERVICE": server.origin, "BASELINE_URL": f"{server.origin}/old"}
    yield server
    server.close()


def test_assertions_give_what_promptfoo_gave(project):
    # A transform that picks a field reads it from a value as well as from text.
    (picking,) = (json.dumps(one) for one in IN_NODE if one.get("transform") == "JSON.parse(output).city")
    assert differences(our_results(project, IN_PYTHON + IN_NODE)) == {picking: [({"city": "Paris", "n": [7, 8]}, "1")]}


@live
def test_promptfoo_still_gives_that(project):
    assert differences(live_results(project, BUILT_IN + IN_PYTHON + IN_NODE)) == {}


def test_javascript_gets_its_tests_description_and_never_a_guess(project):
    codes = {
        "passed": "context.test.description === 'passed'",
        "failed": "context.test.description !== 'failed'",
        "error": "const { options } = context.test; !options",
        "error 2": "!process.mainModule.require('no-such-package')",
    }
    tests = [
        {"description": name, "vars": {"q": name}, "assert": [{"type": "javascript", "value": code}]}
        for name, code in codes.items()
    ]
    imported(project, {"prompts": ["{{q}}"], "providers": ["echo"], "tests": tests})

    cases = project.run("--no-baseline").report["cases"]

    assert [case["candidate"]["status"] for case in cases] == [case["id"].partition("-")[0] for case in cases]


Q = 'a "b"\n{c}'
GPT = "gpt-4.1-mini 0 1024 | "
CHAT = '[{"role": "system", "content": "Be brief."}, {"role": "user", "content": "{{q}}"}]'
SHAPE = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"type": "object"}}}
TOOL = {"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}
FILES = {
    "chat.json": CHAT,
    "chat.yaml": "- {role: system, content: no}\n- {role: user, content: '{{q}}'}",
    "parts.txt": "---\n One {{q}}\n---\nTwo {{q}}",
    "provider.py": """
        async def ask(prompt, options, context):
            return {"output": [prompt, options["config"]["tone"], context["vars"]["items"]], "tokenUsage": {"total": 3}}
    """,
    "provider.cjs": """
        module.exports = class {
          constructor({ config }) { this.tone = config.tone; }
          id() { return "own"; }
          async callApi(prompt, { vars }) { return { output: [prompt, this.tone, vars.items] }; }
        };
    """,
    "make.py": "def chat(context):\n    return [{'role': 'user', 'content': context['vars']['q'] + ' {{n}}'}]\n",
    "make.mjs": "export default ({ vars }) => ({ prompt: `${vars.q} {{n}}`, config: { temperature: 1 } });",
    "say.sh": 'printf " said %s\\n" "$1"',
}


def http(**config):
    request = {"url": "{{ env.SERVICE }}/new", "method": "POST", "headers": {"Content-Type": "application/json"}}
    return {"providers": [{"id": "http", "config": request | config}]}


def transformed(code):
    return {"defaultTest": {"options": {"transform": code}}}


# The config, the kind of app that it becomes, and the answer that its assertions see.
ROWS = {
    "text": ({"prompts": ["Say {{q}}{{gone}}"]}, "prompt", f"{GPT}user: Say {Q}"),
    "a loop": ({"prompts": ["{% for i in items %}{{i}};{% endfor %}"]}, "prompt", f"{GPT}user: 1;2;"),
    "a list": ({"prompts": ["{{items}} {{items | dump}} {{items.length}}"]}, "python", f"{GPT}user: 1,2 [1,2] 2"),
    "anthropic": (
        {"prompts": ["file://chat.json"], "providers": ["anthropic:messages:claude-haiku-4-5-20251001"]},
        "prompt",
        f"claude-haiku-4-5-20251001 0 1024 | system: Be brief. | user: {Q}",
    ),
    "reasoning": ({"providers": ["openai:chat:gpt-5-mini"]}, "prompt", f"gpt-5-mini None None | user: {Q}"),
    "a prefix": ({"defaultTest": {"options": {"prefix": "Hi "}}}, "python", f"{GPT}user: Hi {Q}"),
    "a transform": (
        {"prompts": [CHAT], "providers": ["anthropic:claude-haiku-4-5-20251001"]} | transformed("output.split('|')[1]"),
        "node",
        " system: Be brief. ",
    ),
    "a field": (
        {"providers": [{"id": "openai:chat:gpt-4.1-mini", "config": {"response_format": SHAPE}}]}
        | transformed("output.said"),
        "prompt",
        f"user: {Q}",
    ),
    "tools": (
        {"providers": [{"id": "openai:chat:gpt-4.1-mini", "config": {"tools": [TOOL]}}]}
        | transformed("output.map((call) => call.function.name)"),
        "node",
        ["look"],
    ),
    "a part": ({"prompts": ["file://parts.txt"]} | transformed("`${output}!`"), "node", f"{GPT}user: One {Q}!"),
    "a Python prompt": ({"prompts": ["file://make.py:chat"]}, "python", f"{GPT}user: {Q} 7"),
    "a JavaScript prompt": ({"prompts": ["file://make.mjs"]}, "node", f"gpt-4.1-mini 1 1024 | user: {Q} 7"),
    "Python": (
        {"providers": [{"id": "file://provider.py:ask", "config": {"tone": "dry"}}]},
        "python",
        [Q, "dry", [1, 2]],
    ),
    "JavaScript": ({"providers": [{"file://provider.cjs": {"config": {"tone": "dry"}}}]}, "node", [Q, "dry", [1, 2]]),
    "exec": ({"providers": ["exec: sh say.sh"]}, "python", f"said {Q}"),
    "exec from Node": ({"providers": ["exec: sh say.sh"]} | transformed("`${output}!`"), "node", f"said {Q}!"),
    "http": (
        http(body={"text": "{{prompt}}"}, transformResponse="json.reply.text"),
        "http",
        f"/new {json.dumps({'text': Q})}",
    ),
    "http with text": (
        http(body='{"text": "{{q}}", "n": {{n}}}', transformResponse="json.reply.text"),
        "node",
        f"/new {json.dumps({'text': Q, 'n': 7})}",
    ),
    "http with code": (
        http(body='{"n": "{{n}}"}', queryParams={"k": "{{n}}"}, transformResponse="(json) => json.reply.text + '!'"),
        "node",
        '/new?k=7 {"n": "7"}!',
    ),
}
WITH_PACKAGES = {
    "Nunjucks": (
        {"prompts": ["{% if n === 8 %}a{% elseif items.length %}{{ items | reverse | join('+') }}{% endif %}"]},
        "node",
        f"{GPT}user: 2+1",
    ),
    "YAML": ({"prompts": ["file://chat.yaml"]} | transformed("`${output}!`"), "node", f"{GPT}system: no | user: {Q}!"),
    "another provider": (
        http(body={"text": "{{n}}"}, validateStatus="status < 500", transformResponse="json.reply.text"),
        "node",
        '/new {"text": "7"}',
    ),
}


def config_for(config, answer):
    tests = [
        {
            "description": "one",
            "vars": {"q": Q, "n": 7, "items": [1, 2]},
            "assert": [{"type": "equals", "value": answer}],
        }
    ]
    return {"prompts": ["{{q}}"], "providers": ["openai:chat:gpt-4.1-mini"], "tests": tests} | config


def assert_answers(project, config, kind, answer, **app):
    imported(project, config_for(config, answer), FILES)
    written = stored(project, "config.yaml")
    written["app"] |= app
    project.write("evals/config.yaml", json.dumps(written | {"report": {"include_raw_outputs": True}}))

    result = project.run("--no-baseline")

    assert kind in written["app"]
    assert result.report, result.text
    assert result.attempt("one")["status"] == "passed", result.attempt("one")


@pytest.mark.parametrize(("config", "kind", "answer"), ROWS.values(), ids=ROWS)
def test_the_app_answers_as_in_promptfoo(project, service, config, kind, answer):
    assert_answers(project, config, kind, answer)


@live
@pytest.mark.parametrize(("config", "kind", "answer"), WITH_PACKAGES.values(), ids=WITH_PACKAGES)
def test_so_does_one_that_needs_promptfoos_packages(project, service, config, kind, answer):
    (project.path / "node_modules").symlink_to(os.environ["EVALVETO_TEST_PROMPTFOO"].partition("/.bin/")[0])
    assert_answers(project, config, kind, answer, setup="none")


@live
@pytest.mark.parametrize("row", ROWS | WITH_PACKAGES)
def test_promptfoo_answers_so(project, service, row):
    config, _, answer = (ROWS | WITH_PACKAGES)[row]
    write_config(project, config_for(config, answer), FILES)

    result = run_promptfoo(project)[0]

    assert result["success"], result.get("error")


@pytest.mark.parametrize("parser", ["json.reply.text", "(json) => json.reply.text"], ids=["built in", "adapter"])
def test_a_service_is_not_compared_with_itself(project, service, parser):
    tests = [{"description": "old", "vars": {"q": "a"}, "assert": [{"type": "starts-with", "value": "/old"}]}]
    imported(project, {"prompts": ["{{q}}"], "tests": tests} | http(body={"q": "{{q}}"}, transformResponse=parser))
    project.git("checkout", "-qb", "change")
    project.write("server.txt", "changed")
    project.commit()

    assert project.run("--baseline", "main").report["regressed"] == ["old"]
    del project.env["BASELINE_URL"]
    assert project.run("--baseline", "main").code == 3


GRADERS = {
    "grader.cjs": """
        exports.default = { callApi: async (prompt) => ({
          output: JSON.stringify({ score: prompt.includes("rude") ? 0 : 2, reason: "Tone." }) }) };
    """,
    "grader.py": """
        def call_api(prompt, options, context):
            return {"output": '```json\\n{"score": %d, "reason": "Tone."}\\n```' % (0 if "rude" in prompt else 2)}
    """,
}


@pytest.mark.parametrize("name", GRADERS)
def test_the_teams_own_grader_judges(project, name):
    rubric = {"type": "llm-rubric", "value": "It is polite.", "provider": f"file://{name}"}
    tests = [{"description": text, "vars": {"q": text}, "assert": [rubric]} for text in ("kind", "rude")]
    imported(project, {"prompts": ["{{q}}"], "providers": ["echo"], "tests": tests}, GRADERS)

    result = project.run("--no-baseline")

    assert [result.attempt(text)["status"] for text in ("kind", "rude")] == ["passed", "failed"], result.text


def test_the_prompt_is_under_test_and_the_assertions_are_guarded(project):
    files = {"ask.txt": "keep {{q}}", "own/p.cjs": FILES["provider.cjs"], "own/check.cjs": "module.exports = () => 1;"}
    checks = [{"type": "contains", "value": "keep"}, {"type": "javascript", "value": "file://own/check.cjs"}]
    tests = [{"description": "kept", "vars": {"q": "a"}, "assert": checks}]
    config = {"prompts": ["file://ask.txt"], "providers": ["file://own/p.cjs"], "tests": tests}
    write_config(project, config, files)
    before = project.commit()
    imported(project, config, files)
    assert project.run("--baseline", before).code == 0
    project.git("checkout", "-qb", "change")
    project.write("ask.txt", "drop {{q}}")
    project.write("own/check.cjs", "module.exports = () => 2;")
    project.commit()

    changes = project.cli("validate", "--against", "main").text

    assert ("own/check.cjs" in changes, "ask.txt" in changes) == (True, False), changes
    assert project.run("--baseline", "main").report["regressed"] == ["kept"]
