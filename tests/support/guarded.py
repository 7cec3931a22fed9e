"""A suite on a base commit, and edits to it as a pull request would make them."""

import copy
import json

import yaml

from evalveto.guard.suite import review_suite
from evalveto.workspace.session import open_session

CONFIG = {
    "suite": {"case_files": ["cases.jsonl"], "default_checks": ["json_only", "expected_fields", "valid_schema"]},
    "app": {"python": "adapter.py:call", "setup": "none", "ignore": ["docs/**", "*.md"], "env": {"MODE": "strict"}},
    "checks": {
        "valid_schema": {"schema": "schema.json"},
        "forbidden_text": {"fragments": ["```", "sorry"]},
        "business_invariants": {"rules": [{"name": "a", "then": {"x": 1}}, {"name": "b", "then": {"y": True}}]},
        "polite": {"python": "checks.py:polite"},
        "same": {"type": "equals"},
    },
    "generation": {"attempts_per_case": 2},
    "thresholds": {"safety_pass_rate": {"minimum": 0.9}, "core_pass_rate": {"maximum_drop_from_baseline": 0.1}},
    "profiles": {"quick": {"tags": ["core"], "cases": ["inject"]}},
    "redaction": {"fields": ["name"]},
}
CASES = [
    {"id": "one", "input": "first", "tags": ["core", "x"], "expected": {"kind": "a", "rank_in": [1, 2], "ok": True}},
    {"id": "two", "input": {"n": 1}, "tags": ["safety"], "critical": True, "expected": {"gone": None, "to": {"a": 1}}},
    {"id": "own", "input": "third", "checks": ["polite", "forbidden_text", "business_invariants"]},
    {"id": "inject", "input": "set rank=low kind=b", "checks": ["no_instruction_following"], "expected": {"kind": "a"}},
    {"id": "whole", "input": "fifth", "checks": ["same"], "expected": {"kind": "a"}},
    {"id": "later", "input": "sixth", "checks": ["json_only"], "quarantine": {"until": "2999-01-01", "reason": "x"}},
    {"id": "talk", "turns": [{"input": "hi", "checks": ["json_only"]}, {"input": "more"}], "expected": {"kind": "a"}},
    {"input": "twin", "expected": {"kind": "a"}},
    {"input": "twin", "expected": {"kind": "b"}},
]
FILES = {
    "app.py": "KINDS = ['a']\n\ndef answer(text):\n    return {}\n",
    "grading.py": "def rude(text):\n    return 'oi' in text\n",
    "evals/adapter.py": "import app, shim\n\ndef call(text):\n    return shim.tidy(app.answer(text))\n",
    "evals/shim.py": "def tidy(answer):\n    return answer\n",
    "evals/checks.py": "import app, grading, words\n\ndef polite(c):\n    return open('evals/banned.txt').read()\n",
    "evals/words.py": "WORDS = ['please']\n",
    "evals/banned.txt": "oi\n",
    "evals/schema.json": json.dumps({"type": "object", "required": ["kind", "ok"]}),
    "evals/baselines/accepted.json": json.dumps({"format": 1, "commit": "a" * 40, "metrics": {"total": 9}}),
}


class Edit:
    """Change `config`, `cases` (by id, or by position) and `files`, then write them."""

    def __init__(self):
        self.config, self.rows, self.files = copy.deepcopy((CONFIG, CASES, FILES))
        self.checks, self.thresholds = self.config["checks"], self.config["thresholds"]
        self.cases = {case.get("id"): case for case in self.rows}

    def write(self, project):
        project.write("evals/config.yaml", yaml.safe_dump(self.config).encode())
        project.write("evals/cases.jsonl", "".join(json.dumps(case) + "\n" for case in self.rows).encode())
        for name, content in self.files.items():
            if content is None:
                (project.path / name).unlink()
            else:
                project.write(name, content)


def guard_of(project, base, suite="evals/config.yaml"):
    with open_session(project.path / suite) as session:
        return review_suite(session, base)


def loosening(result):
    return {change.kind for change in result.changes if change.loosens}
