import pytest

from evalveto.core.errors import SuiteError
from evalveto.core.values import same
from evalveto.readers.yaml_document import parse_yaml

TEXTS = ["no", "on", "Yes", "007", "0x1F", "12:30", "2030-01-02", "1_000", "+15550100", "1.2.3", "tRue", "nan", "="]
VALUES = {"1e-3": 0.001, "-4": -4, ".5": 0.5, "TRUE": True, "False": False, "~": None, "'1'": "1", "!!str 1": "1"}
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30))
ALIAS_LADDER = "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200))


@pytest.mark.parametrize(("written", "value"), [*((text, text) for text in TEXTS), *VALUES.items()])
def test_scalars(written, value):
    assert same(parse_yaml(f"- {written}", "f").data, [value])


def test_keys_are_text_and_an_empty_section_is_absent():
    data = parse_yaml("1: a\ntrue: b\nthresholds:\nchecks:\n  json_only:\n", "f").data
    assert data == {"1": "a", "true": "b", "checks": {"json_only": None}}


def test_own_keys_and_earlier_sources_win_a_merge():
    document = parse_yaml("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2, w: 2}\nc:\n  x: 0\n  <<: [*a, *b]\n  w: 0\n", "f")
    assert (document.data["c"], document.problems) == ({"x": 0, "y": 1, "z": 2, "w": 0}, [])
    assert document.problem(["c", "z"], "").line == 2


def test_a_problem_stands_at_the_deepest_part_that_exists():
    document = parse_yaml("# top\nsuite:\n  files:\n    - a\n    - path: b\n      tags: x\n", "f")
    paths = [
        ["none"],
        ["suite", "none"],
        ["suite", "files", 0, 0],
        ["suite", "files", 1, "tags"],
        ["suite", "files", 9],
    ]
    assert [document.problem(path, "").line for path in paths] == [2, 2, 4, 6, 3]


def test_duplicates_and_infinities_are_all_told():
    problems = parse_yaml("a: 1\nb: [.nan, -.INF]\na: 2\nc: {1: 1e999, '1': 2}\n", "f").problems
    assert [problem.line for problem in problems] == [2, 2, 3, 4, 4]
    assert "`a`: it is also on line 1" in problems[2].message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a:\n\tb: 1\n", "f:2: .*not tabs"),
        ("a: 1\nb: [1,\n", "f:2: not valid YAML"),
        ('a: "\\d+"', "single quotes"),
        ('a: "\\ud800"', "invalid Unicode"),
        ("a:\n  b:\xa01\n  c: 2\n", "no-break space"),
        ("```yaml\na: 1\n```", "Markdown fence"),
        ("a: 1\nb: \x00", r"f:2: .*U\+0000"),
        ("a: 1\n---\nb: 2", "f:3: a second YAML document"),
        ("a: !!python/name:os.getcwd", "tag .* isn't supported"),
        ("a: &a [*a]", "no finished anchor"),
        ("a: {{input}}", "key must be plain text"),
        ("<<: 3", "takes a mapping"),
        pytest.param(BOMB, "too large", id="bomb"),
        pytest.param(ALIAS_LADDER, "nested more than", id="ladder"),
        pytest.param("[" * 1_000_000, "nested more than", id="deep"),
    ],
)
def test_refusals(text, words):
    with pytest.raises(SuiteError, match=words):
        parse_yaml(text, "f")
