"""The manual's links, configs, cases and commands. The workflows and the checks' examples have their own tests."""

import json
import os
import re
import shlex
import shutil
from typing import NamedTuple

import pytest
import yaml
from markdown_it import MarkdownIt

from evalveto.call.reply import read_reply
from evalveto.checks.agent.contract import read_contract
from evalveto.cli import COMMANDS, load_command
from evalveto.formats.app import ReplyPaths
from evalveto.formats.report import Rollout
from evalveto.formats.retrieval import Fixture
from evalveto.readers.convert import convert
from evalveto.suite.load import load_suite
from tests.support.project import REPOSITORY

README, MANUAL = REPOSITORY / "README.md", sorted(REPOSITORY.glob("docs/**/*.md"))
TOKENS = {
    page: MarkdownIt().enable("table").parse(page.read_text("utf-8"))
    for page in (README, REPOSITORY / "CONTRIBUTING.md", *MANUAL)
}


class Block(NamedTuple):
    page: str
    line: int
    language: str
    text: str

    @property
    def data(self):
        return yaml.safe_load(self.text) if self.language == "yaml" else json.loads(self.text)


BLOCKS = [
    Block(
        page.relative_to(REPOSITORY).as_posix().removeprefix("docs/").removesuffix(".md"),
        token.map[0] + 1,
        token.info,
        token.content,
    )
    for page, tokens in TOKENS.items()
    for token in tokens
    if token.type == "fence"
]


def inline(page, kind):
    return [child for token in TOKENS[page] for child in token.children or () if child.type == kind]


def links(page):
    targets = (link.attrs["href"].partition("#") for link in inline(page, "link_open"))
    return [((page.parent / to).resolve() if to else page, anchor) for to, _, anchor in targets if "://" not in to]


def anchors(page):
    """As GitHub makes them."""
    titles = (TOKENS[page][at + 1].content for at, token in enumerate(TOKENS[page]) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere():
    dead = [
        f"{page.name}: {target.name}#{anchor}"
        for page in TOKENS
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert dead == []


def test_the_readme_and_the_reference_s_index_list_every_page():
    listed = {target for page in (README, REPOSITORY / "docs/reference/README.md") for target, _ in links(page)}
    assert set(MANUAL) - listed == set()


def kind_of(block):
    """What is none of the others must be a piece of a config, so no new example goes untested."""
    data = [] if block.language == "csv" else block.data or {}
    if isinstance(data, list):
        return "trace" if data and "kind" in data[0] else "cases"
    telling_keys = {"jobs": "ci", "evals": "ci", "writes": "contract", "case_id": "fixture", "change_id": "rollout"}
    telling_keys |= {"output": "label", "winner": "label", "input": "cases"}
    return next((kind for key, kind in telling_keys.items() if key in data), "config")


def examples(*kinds):
    data = (block for block in BLOCKS if block.language in ("yaml", "json", "csv") and block.page != "reference/checks")
    return [block for block in data if kind_of(block) in kinds]


def each(*kinds):
    blocks = examples(*kinds)
    assert blocks
    return pytest.mark.parametrize("block", blocks, ids=[f"{block.page}:{block.line}" for block in blocks])


CASE = {"input": "Hello", "tags": ["core", "safety"], "expected": {"category": "security"}, "relevant": ["a"]}
SUITE = {"version": 1, "case_files": ["cases.jsonl"], "default_checks": ["json_only"], "label_fields": ["category"]}
RUBRIC = (REPOSITORY / "evals/rubrics/grounded-summary.md").read_text("utf-8")
# What the pages' configs name, and leave to the reader.
FILES = {
    "app/prompt.md": "Route the ticket.",
    "prompt.txt": "Route {{ input }}",
    "evals/checks.ts": "export const polite = () => true;",
    "evals/cases.jsonl": json.dumps(CASE | {"id": "refund", "input": "When is my refund due?"}),
    "evals/cases/core.jsonl": json.dumps(CASE | {"id": "a"}),
    "evals/cases/safety.jsonl": json.dumps(CASE | {"id": "b"}),
    "evals/tickets.csv": "text,label\nHello,other\n",
    "evals/chats.jsonl": json.dumps({"messages": [{"content": "Hello"}], "ideal": {"category": "other"}}),
    "evals/schemas/ticket.schema.json": '{"type": "object"}',
    "evals/rubrics/grounded-summary.md": RUBRIC,
    "evals/rubrics/tone.md": "Is the answer polite? 1 is rude, and 5 is polite.",
    "evals/contracts/refunds.yaml": examples("contract")[0].text,
    "evals/fixtures.jsonl": examples("fixture")[0].text,
    "closed/cases.jsonl": json.dumps(CASE | {"id": "c"}),
}


@pytest.fixture
def load(project, monkeypatch):
    monkeypatch.setenv("CLOSED_CASES", str(project.path / "closed"))
    for name, text in FILES.items():
        project.write(name, text.encode())

    def with_fragment(fragment):
        app = {"reply": {"output": "said", "trace": "did", "chunks": "found"}} | fragment.get("app", {})
        app = app if {"python", "node", "command", "http", "prompt"} & set(app) else app | {"python": "app:answer"}
        config = fragment | {"suite": SUITE | fragment.get("suite", {}), "app": app}
        if "judge" in config:
            config["judge"] = {"provider": "openai", "model": "gpt-4.1-mini-2025-04-14"} | config["judge"]
        return load_suite(project.write("evals/config.yaml", yaml.safe_dump(config).encode()), os.environ)

    return with_fragment


@each("config")
def test_a_config_loads(block, load):
    assert load(block.data or {}).cases


@each("cases")
def test_a_case_loads_with_its_page_s_checks(block, load, project):
    own = [other.data for other in examples("config") if other.page == block.page]
    checks = {name: entry for config in own for name, entry in config.get("checks", {}).items()}
    judge = {"judge": own[-1]["judge"]} if own and "judge" in own[-1] else {}
    file = project.write(f"evals/shown.{block.language.replace('json', 'jsonl')}", block.text.encode())
    assert load({"suite": {"case_files": [file.name], "label_fields": []}, "checks": checks} | judge).cases


@each("contract", "fixture", "rollout", "trace")
def test_other_data_is_read(block, project):
    match kind_of(block):
        case "contract":
            assert read_contract(project.write("contract.yaml", block.text.encode())).rules
        case "trace":
            reply = read_reply({"said": "Done", "did": block.data}, ReplyPaths(output="said", trace="did"))
            assert [step.kind for step in reply.trace] == [step["kind"] for step in block.data]
        case kind:
            assert convert(block.data, {"fixture": Fixture, "rollout": Rollout}[kind])[1] == []


def commands(text):
    lines = re.findall(r"^(?:\$ | +- )?((?:evalveto|git apply) .*)", text.replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def test_every_command_parses():
    spans = [span.content for page in TOKENS for span in inline(page, "code_inline")]
    # `evalveto merge` alone is a name, and brackets mark a synopsis's options.
    texts = [block.text for block in BLOCKS] + [re.sub(r"[\[\]]", "", span) for span in spans]
    found = [words for text in texts for words in commands(text) if words[0] == "evalveto" and words[1] != "COMMAND"]
    assert {words[1] for words in found} <= set(COMMANDS)
    for _, name, *arguments in found:
        command = load_command(name)
        command.make_parser(command.make_context(name, [], resilient_parsing=True)).parse_args(arguments)


# Exit codes other than 0. None: it needs a judge, a model or the reader's own file, so it is only parsed.
EXITS = {
    "evalveto calibrate": None,
    "evalveto compare": None,
    "evalveto init --app shop.agent": None,
    "evalveto init --promptfoo": None,
    "evalveto from-trace report.json": None,
    "evalveto from-logs": None,
    "evalveto drill": 1,
    "evalveto run --suite evals/retrieval --baseline HEAD": 1,
}
SESSIONS = {
    page: lines
    for page in dict.fromkeys(block.page for block in BLOCKS)
    if not page.startswith(("tutorial", "guides/"))  # test_manual.py types these into a shell
    and (lines := [words for block in BLOCKS if block.page == page for words in commands(block.text)])
}


def exit_of(words):
    return next((code for start, code in EXITS.items() if " ".join(words).startswith(start)), 0)


@pytest.mark.parametrize("page", [page for page in SESSIONS if any(exit_of(w) is not None for w in SESSIONS[page])])
def test_a_page_s_commands_run_in_order(page, project):
    if SESSIONS[page][0][1] == "init":
        project.write("app/router.py", "def route(text):\n    return {'category': 'other'}\n")
        project.write("tickets.csv", FILES["evals/tickets.csv"])
    else:
        shutil.copytree(
            REPOSITORY / "evals", project.path / "evals", ignore=shutil.ignore_patterns("reports", "baselines")
        )
    project.commit()
    project.git("tag", "v1.4")
    for words in SESSIONS[page]:
        if words[0] == "git":
            project.git(*words[1:])
        elif (code := exit_of(words)) is not None:
            if words[1] == "init":
                shutil.rmtree(project.path / "evals", ignore_errors=True)
            elif words[1] == "accept":
                project.commit()
            suite = ["--suite", "evals/retrieval"] * (page == "reference/retrieval" and "--suite" not in words)
            result = project.cli(*words[1:], *suite, stdin="app.router:route\n")
            assert result.code == code, f"{shlex.join(words)}\n{result.text}"
