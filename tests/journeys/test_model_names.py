"""Models retire, so their names stand in one place. The manual writes MODEL, except where it reports a measurement."""

import re

from evalveto.formats.judge import SUGGESTED_MODELS, moving_alias
from tests.support.project import REPOSITORY

NAME = re.compile(r"\b(?:gpt-|gemini-|claude-(?:[a-z]+-)?)\d[\w.-]*(?<![.-])")
MEASURED = ("evidence.md", "test-data.md")


def test_only_the_suggested_models_are_named():
    files = [REPOSITORY / "README.md", REPOSITORY / "action.yml"]
    for folder in ("runner", "evals", "docs", "schemas"):
        files += (REPOSITORY / folder).rglob("*")
    named = {
        str(file.relative_to(REPOSITORY)): names
        for file in files
        if file.suffix in (".py", ".mjs", ".js", ".md", ".yml", ".yaml", ".json", ".jsonl")
        and file.name not in MEASURED
        and "reports" not in file.relative_to(REPOSITORY).parts
        and (names := NAME.findall(file.read_text()))
    }
    assert named == {
        "runner/evalveto/formats/judge.py": list(SUGGESTED_MODELS.values()),
        "evals/app/router.py": [SUGGESTED_MODELS["openai"]],
    }
    assert not any(map(moving_alias, SUGGESTED_MODELS.values()))
