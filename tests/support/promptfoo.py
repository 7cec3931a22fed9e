"""promptfoo's assertions on awkward answers, what promptfoo said of each, and importing a config.

To ask promptfoo again, set EVALVETO_TEST_PROMPTFOO to its program. `python -m tests.support.promptfoo` then renews
promptfoo.json, which has a 1 for each answer that passed an assertion.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import yaml

from tests.support.project import Project

RECORD = Path(__file__).with_suffix(".json")
ANSWERS = [
    *("Paris", "paris", " Paris\n", "Paris\n", "Parisian", "P\u200baris", "Ｐａｒｉｓ", "**Par**is", "éParis"),
    *("Paris\r", "", " ", "null", "<think>Paris</think>Rome", "<think>Paris", "Rome\nParis", "Paris, Rome"),
    *("I can’t", "I can't", "I\u00a0can't", "I\ncan't", "I can&#39;t", "7", "17", "7.0", "٧", "3,400", "3400"),
    *("true", "NaN", "1e999", "STRASSE", "Straße", "İ", "ΟΔΟΣ", "é", "e\u0301", "😀", "😀😀", "a\x1fb"),
    *("a\ufeffb", "a\u2028b", "p{L}", "a-b", "$5 (net)", "{}", "[]", '""', '{"a":1}', '{"a": 1.0}'),
    *('{"a": "1"}', '{"a": true}', '{"a": 2, "a": 1}', ' {"a": 1}\n', '\ufeff{"a": 1}', '{"a": 1} Done.'),
    *('```json\n{"a": 1}\n```', '{"b": 2} and {"a": 1}', '[{"a": 1}]', '{"b": {"a": 1}}', "{'a': 1}"),
    *("{a: 1,}", 'So {"a": 1', "Hi {name}", "{", "}{", '{"a": 1 // one\n}', '{"a": "}"} x', "{a: b: c}"),
    *('{"a": NaN}', '{"city": "\\u0050aris"}', '{"city": "Paris", "n": [7, 8]}', '<think>x</think>{"a": 1}'),
    *({"a": 1.0}, {"city": "Paris", "n": [7, 8]}, {"reasoning_content": "Paris", "content": "Rome"}),
    *(["Paris", "é"], 7, True),
]
_SCHEMA = {"type": "object", "required": ["a"], "properties": {"a": {"type": "integer", "maximum": 1}}}
_PATTERNS = [
    *("Paris", "^Paris$", r"\bParis\b", r"\Baris", r"^\d+$", r"^\w+$", r"^\W", r"a\sb", r"^\S+$", "^a.b$"),
    *("^.$", "^.{2}$", r"^[^\S]+$", r"^[\w-]+$", r"^[\d\s,]+$", r"^[^\d\W]+$", "[^]", r"\p{L}", r"\AParis"),
    *("(?<c>s)\\k<c>|(a)\\2", "😀{2}", "[😀]$", r"\$5 \(", "can't|Rome", r"(?<!é)Paris(?!i)", "a{,1}"),
    *(r"^\{.*}$", r"\u00e9", r"\x50\cJ?a", "[A-Z]{2,}", "[[]"),
]


def _both(kind, *values, **more):
    return [
        {"type": prefix + kind} | ({} if value is None else {"value": value}) | more
        for value in values or [None]
        for prefix in ("", "not-")
    ]


def _each(kind, *values, **more):
    return _both(kind, *values, **more)[::2]


BUILT_IN = [
    *_both("contains", "Paris", "I can't", 7, "3400", '"a":1}', "é", " ", "{{city}}"),
    *_both("icontains", "paris", "straße", "i", "οδος"),
    *_both("contains-any", ["Rome", 7], 'Rome, "Paris, R"'),
    *_both("contains-all", ["Paris", "Rome"], "Paris,Rome"),
    *_both("icontains-any", ["ROME", "{{city}}"]),
    *_both("icontains-all", ["PARIS", "rome"]),
    *_both("equals", "Paris", "", 7, True, "é", {"a": 1}, [], '{"a":1}'),
    *_both("starts-with", "Paris", "$5 (", "{"),
    *_both("regex", *_PATTERNS[:3]),
    *_each("regex", *_PATTERNS[3:]),
    *_both("is-json", None, _SCHEMA, "file://schema.json", "required: [a]\ntype: object"),
    *_both("contains-json", None),
    *_each("contains-json", _SCHEMA),
    *_both("word-count", 1, {"min": 2, "max": 3}),
]
IN_PYTHON = [
    *_both("latency", threshold=60_000),
    *_each(
        "python",
        *("'Paris' in output", "len(str(output)) / 10 - 0.5", "json.loads(output)['a'] == 1", "output", "None"),
        *("context['vars']['city'] == output", "'{{city}}' == output", "{'pass': True}", "file://check.py"),
        "if not isinstance(output, str):\n  return True\nreturn {'pass_': not output, 'score': 0, 'reason': 'r'}",
    ),
    *_both("python", "file://check.py:scored", "len(output) / 10", threshold=0.6, config={"most": 10}),
    *(
        {"type": "assert-set", "threshold": 0.6, "assert": members}
        for members in (
            [{"type": "python", "value": "len(output) / 10"}, {"type": "not-icontains-any", "value": ["ROME", 7]}],
            [{"type": "not-python", "value": "len(output) / 10", "weight": 3}, {"type": "contains", "value": '"a"'}],
            [{"type": "not-python", "value": "file://check.py:scored", "config": {"most": 10}}],
        )
    ),
]
IN_NODE = [
    *_both("javascript", "output.includes('Paris')", "JSON.parse(output).a === 1", "output.length - 5"),
    *_each(
        "javascript",
        *("output", "output === context.vars.city;", "output == '{{city}}'", "typeof output === 'object'"),
        "({pass: true})",
        *("const a = output.split(';'); a[0] !== ';' && a[0] === 'Paris'", "const a = output;\na === 'Paris';"),
        *("const a = output;\nreturn {pass: a === 'Paris', score: 0, reason: 'r'};", "output === 'Paris'\n"),
        "output ===",
        *("file://check.cjs", "file://check.cjs:named", "file://check.mjs", "Promise.resolve(output === '7')"),
        *("context.prompt.startsWith('Say ')", "process.mainModule.require('path').basename(output) === '7'"),
    ),
    *_both("javascript", "output.length / context.config.most", threshold=0.6, config={"most": 10}),
    *_both("levenshtein", "Paris", threshold=1),
    *_each("equals", "Paris", transform="JSON.parse(output).city"),
    *_each("equals", "paris", {"a": 1}, transform="String(output).trim().toLowerCase()"),
    *_both("icontains-any", ["ROME", "7"], transform="file://check.cjs:tail"),
    *_each("is-json", transform="const text = String(output);\nreturn text.replace(/```(json)?/g, '');"),
    {"type": "assert-set", "threshold": 0.5, "assert": _each("contains", "Paris", "Rome")},
    {"type": "assert-set", "threshold": 0.7, "assert": [*_each("regex", "^P", weight=3), *_each("word-count", 2)]},
    {"type": "assert-set", "threshold": 0.9, "assert": _each("contains", "Paris", "Rome")},
]
_FILES = {
    "answers.json": json.dumps(ANSWERS),
    "schema.json": json.dumps(_SCHEMA),
    "provider.py": """
        import json, pathlib
        ANSWERS = json.loads(pathlib.Path(__file__).with_name("answers.json").read_text())
        def call_api(prompt, options, context):
            return {"output": ANSWERS[int(prompt.split()[1])]}
    """,
    "check.py": """
        def get_assert(output, context):
            return output.strip() == "Paris"
        def scored(output, context):
            return {"pass": True, "score": len(output) / context["config"]["most"], "reason": "length"}
    """,
    "check.cjs": """
        module.exports = (output) => output.trim() === "Paris";
        module.exports.named = async (output, { vars }) => ({ pass: output === vars.city, score: 1, reason: "city" });
        module.exports.tail = (output) => String(output).slice(-4);
    """,
    "check.mjs": "export default (output) => (/^\\d+$/.test(output) ? 1 : 0);",
}


def write_config(project, config, files=None):
    for name, content in (files or {}).items():
        project.write(name, content)
    project.write("promptfooconfig.yaml", config if isinstance(config, str) else json.dumps(config, indent=1))


def imported(project, config, files=None, *options):
    """Writes a config, imports it, and commits all."""
    write_config(project, config, files)
    result = project.cli("init", "--promptfoo", "promptfooconfig.yaml", *options)
    assert result.code == 0, result.text
    project.commit()
    return result


def stored(project, name):
    return yaml.safe_load((project.path / "evals" / name).read_text())


def _table(assertions, numbers):
    tests = [{"vars": {"n": numbers, "city": "Paris"}, "assert": [one]} for one in assertions]
    return {"prompts": ["Say {{n}}"], "providers": ["file://provider.py"], "tests": tests}


def _rows(assertions, passed):
    assert len(passed) == len(assertions) * len(ANSWERS)
    marks = "".join("01"[one] for one in passed)
    return {json.dumps(one): marks[n * len(ANSWERS) :][: len(ANSWERS)] for n, one in enumerate(assertions)}


def our_results(project, assertions):
    """Each assertion is imported once, and its case is then given each answer."""
    imported(project, _table(assertions, "0"), _FILES)
    cases = [
        case | {"id": f"{row}-{number}", "input": {"n": str(number), "city": "Paris", "row": row}}
        for row, case in enumerate(stored(project, "cases/tests.yaml"))
        for number in range(len(ANSWERS))
    ]
    config = stored(project, "config.yaml")
    config["suite"]["case_files"], config["generation"] = ["cases.jsonl"], {"confirm_attempts": 0}
    project.write("evals/cases.jsonl", "\n".join(map(json.dumps, cases)))
    project.write("evals/config.yaml", json.dumps(config))
    result = project.run("--no-baseline")
    assert result.report, result.text
    statuses = {case["id"]: case["candidate"]["status"] for case in result.report["cases"]}
    assert "error" not in statuses.values(), result.text
    return _rows(assertions, [statuses[case["id"]] == "passed" for case in cases])


def run_promptfoo(project):
    """The results of `promptfoo eval` on the project's config, in the order of its tests."""
    off = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
    env = project.env | {f"PROMPTFOO_DISABLE_{name}": "1" for name in off}
    env["PROMPTFOO_CONFIG_DIR"], file = str(project.scratch / "promptfoo"), project.scratch / "promptfoo.json"
    command = [os.environ["EVALVETO_TEST_PROMPTFOO"], "eval", "--no-cache", "--no-write", "--no-table", "-o", file]
    done = subprocess.run(command, cwd=project.path, env=env, capture_output=True, text=True)
    assert file.exists(), done.stdout + done.stderr
    return sorted(json.loads(file.read_text())["results"]["results"], key=lambda one: one["testIdx"])


def live_results(project, assertions):
    write_config(project, _table(assertions, list(map(str, range(len(ANSWERS))))), _FILES)
    return _rows(assertions, [result["success"] for result in run_promptfoo(project)])


def differences(results):
    """From what promptfoo said: each assertion, with the answers on which it differs and whether it passed them."""
    recorded = json.loads(RECORD.read_text())
    found = {
        key: [(answer, now) for answer, then, now in zip(ANSWERS, recorded[key], marks, strict=True) if then != now]
        for key, marks in results.items()
    }
    return {key: answers for key, answers in found.items() if answers}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        RECORD.write_text(
            json.dumps(live_results(Project(Path(scratch)), BUILT_IN + IN_PYTHON + IN_NODE), indent=0) + "\n"
        )
