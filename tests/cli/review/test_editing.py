"""What adopting does to a file: the new values, and no other byte."""

import json
import random

import openpyxl
import pytest
import yaml

from evalveto.cli.review.editing.documents import Patcher, json_node, spliced, yaml_node
from evalveto.core.values import same, with_value
from evalveto.readers.yaml_document import parse_yaml

# In each file, «old→new» marks what must change.
FILES = {
    "a.jsonl": '\ufeff{"id":"j0","input":"keep","expected":{"k":"old"}}\r\n\r\n'
    '{ "id":"j1", "input":"new \\u00e9 \u2028", "_x":1.50, "expected":{"k":«"old"→"new"»,"n":1.0e0} }\r\n'
    '{"id": "j2", "input": "new 2", "expected": {"k_in": ["old"«→, "new"»], "deep": {"on": «false→true»}}}',
    "b.json": '{"name": "x",\n\t"tests": [{"id": "s0", "input": "keep 1", "expected": {"k": "old"}}, {\n'
    '\t\t"id": "s1", "input": "new 3",\n\t\t"expected": {"k_in": [\n\t\t\t"old"«→,\n\t\t\t"new"»\n\t\t]}}]}\n',
    "c.yaml": """\
# 😀 a comment
_shared: &shared {k: old, n: 1}
cases:
  - id: y0
    input: keep 2
    expected: *shared
  - id: y1
    input: new 4 😀
    expected: «*shared→{"k": "new", "n": 1}»  # an alias
  - id: y2
    input: new 5
    expected:
      <<: *shared  # merged«→
      k: new»

  # the next one
  - {id: y3, input: new 😀 6, expected: {k: «'old'→'new'», code: «a→"007"», text: «b→"no"»}}
  - id: y4
    input: |
      new 7
    expected:
      k_in:
      - old  # first«→
      - new»
      text: «>
        long
        words→"no"»

      n:«→ 1»
  - id: y5
    input: new 8
    checks: [{equals: {field: k, value: «old→new»}}, {number: «5→1», field: n}, json_only]
""",
    "d.csv": "\ufeffMy cases;;;;\r\n"
    'id;input;expected.k;expected.deep.on;expected.text_in\r\nc0;"keep\r\n3";old;TRUE;a|b\r\n'
    ';;;;\r\nc1;"new ""9"";\nx";«"old"→"new"»;«FALSE→TRUE»;a|b«→|no»',
    "e.tsv": "key\tText\tlabel\tother\nt0\tkeep 4\told\t=1+1\nt1\tnew 10\t«old→new»\t  x \n",
    "f.jsonl": '{"key": "m1", "q": ["new 11"], "gold": [{"label": «"old"→"new"»}], "label": "old"}\n',
    "h.yml": "- id: h1\r\n  input: new 13\r\n  expected: &both {k: «old→new»}\r\n"
    '- {id: h2, input: new 14, expected: «*both→{"k": "new"}»}\r\n',
    "g.csv": 'id, input, expected\np1, new 12, "{""k"": «""old""→""new""»}"\n',
}
FIELDS = {
    "e.tsv": {"id": "key", "input": "text", "expected.k": "label"},
    "f.jsonl": {"id": "key", "input": "q[0]", "expected.k": "gold[-1].label"},
}
APP = """
def answer(text):
    if text.startswith("keep"):
        return {"k": "old", "n": 1, "deep": {"on": True}, "text": "a"}
    return {"k": "new", "n": 1, "deep": {"on": True}, "code": "007", "text": "no", "sum": "=1+1", "extra": 2}
"""


def version(marked, side):
    first, *rest = marked.split("«")
    return (first + "".join(p.partition("»")[0].split("→")[side] + p.partition("»")[2] for p in rest)).encode()


def write_suite(project, files):
    project.env.pop("CI", None)
    project.write("app.py", APP)
    entries = [{"path": name, "fields": FIELDS.get(name, {})} for name in files]
    project.suite([], suite={"case_files": entries, "default_checks": ["expected_fields"]})
    return {name: project.write(f"evals/{name}", version(marked, 0)) for name, marked in files.items()}


def adopting(*names):
    return ["review", *(f"--adopt={name}" for name in names)]


def test_every_format_keeps_all_its_other_bytes(project):
    files = write_suite(project, FILES)
    files["a.jsonl"].chmod(0o600)
    assert project.cli("run").code == 1
    result = project.cli(*adopting("j1", "j2", "s1", "y1", "y2", "y3", "y4", "y5", "c1", "t1", "m1", "p1", "h1", "h2"))
    assert result.code == 0, result.text
    assert {name: file.read_bytes() for name, file in files.items()} == {n: version(m, 1) for n, m in FILES.items()}
    assert files["a.jsonl"].stat().st_mode & 0o777 == 0o600
    assert project.cli("run").code == 0


def test_what_a_file_cannot_take_safely_is_printed_and_not_written(project):
    files = {
        "a.yaml": "- {id: anchor, input: new, expected: &x {k: old}}\n- {id: alias, input: keep, expected: *x}\n",
        "b.csv": "id,input,expected.sum\nformula,new 1,old\n",
        "c.csv": "id,input,expected.k\ntyped,new 2,1\nother,new 3,2\n",
        "d.xlsx": "",
    }
    files = write_suite(project, files)
    book = openpyxl.Workbook()
    book.active.append(["id", "input", "expected.k"])
    book.active.append(["book", "new 4", "old"])
    book.save(files["d.xlsx"])
    before = [file.read_bytes() for file in files.values()]
    project.cli("run")
    result = project.cli(*adopting("anchor", "formula", "typed", "book"))
    assert result.code == 2
    assert [file.read_bytes() for file in files.values()] == before
    assert "a.yaml:1: case `anchor`: an anchor shares this part with others; make this edit by hand" in result.stderr
    assert "case `formula`: not edited: a spreadsheet would run the new value as a formula" in result.stderr
    assert "case `typed`: the column `expected.k` can't hold the new value" in result.stderr
    assert "d.xlsx:2: case `book`: a workbook can't be rewritten" in result.stderr
    assert result.stdout.count('By hand    expected.k: "old" → "new"') == 2


LEAVES = [
    "a",
    "a b",
    "",
    "no",
    "007",
    "x: y",
    "- z",
    "#",
    "é😀",
    "1\n2\n",
    "a\n\n",
    "'\"",
    "\u2028\x85",
    1,
    -2.5,
    1e-9,
    True,
    None,
]


def random_value(rng, depth):
    if depth and (kind := rng.choice([list, dict, dict, None])):
        items = [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
        return items if kind is list else {f"k{number}": item for number, item in enumerate(items)}
    return rng.choice(LEAVES)


def routes(value, route=()):
    yield route
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from routes(value[key], (*route, key))
        yield from [(*route, "added")] * isinstance(value, dict)


@pytest.mark.parametrize("is_yaml", [False, True], ids=["json", "yaml"])
def test_any_edit_of_any_layout_reads_as_that_edit(is_yaml):
    for seed in range(500):
        rng = random.Random(seed)
        rows = [{"a": random_value(rng, 3), "b": random_value(rng, 2)} for _ in range(2)]
        if is_yaml:
            styles = {
                "default_flow_style": rng.choice([False, None, True]),
                "default_style": rng.choice([None, None, "|"]),
            }
            text = yaml.safe_dump(rows, allow_unicode=seed % 2, indent=rng.choice([2, 4]), **styles)
        else:
            text = json.dumps(rows, ensure_ascii=seed % 2, indent=rng.choice([None, 2, "\t"]))
        text = rng.choice([text, text.replace("\n", "\r\n"), text.removesuffix("\n")])
        read = (lambda text: parse_yaml(text, "").data) if is_yaml else json.loads
        rows, row = read(text), rng.randrange(2)
        new = with_value(rows[row], rng.choice(list(routes(rows[row]))[1:]), random_value(rng, rng.randrange(3)))
        node = (yaml_node if is_yaml else json_node)(text).parts[row]
        patched = spliced(text, Patcher(text, is_yaml).splices(node, rows[row], new))
        assert same(read(patched), with_value(rows, (row,), new)), (seed, text, patched)
        assert patched.startswith(text[: node.start]), seed
        assert patched.endswith(text[node.end :].lstrip(" ")), seed


@pytest.mark.parametrize("header", ["|", ">", "|+", "|-", "|2", "|+2", ">2-", "&a |  # why"])
@pytest.mark.parametrize("end", ["", "\n", "\n\n", "\n  "], ids=repr)
def test_a_block_that_ends_the_file_keeps_its_text(header, end):
    text = f"a:\n  b: {header}\n    one\n    two{end}"
    old = yaml.safe_load(text)
    for inner in ({}, {"c": 1}, {"b": "new"}):
        new = {"a": old["a"] | inner, "d": 2}
        assert yaml.safe_load(spliced(text, Patcher(text, True).splices(yaml_node(text), old, new))) == new
