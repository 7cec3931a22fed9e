import json
import select
import socket

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalveto.core.errors import SuiteError
from tests.support.checks import build, grade

DRAFT_4, DRAFT_7 = "http://json-schema.org/draft-04/schema#", "http://json-schema.org/draft-07/schema#"


def with_schema(folder, schema, kind="valid_schema", **others):
    for name, content in ({"main": schema} | others).items():
        (folder / f"{name}.json").write_text(content if isinstance(content, str) else json.dumps(content, indent="\t"))
    return build(kind, {"schema": "main.json"}, folder)


def problem(folder, schema, **others):
    with pytest.raises(SuiteError) as caught:
        with_schema(folder, schema, **others)
    (found,) = caught.value.problems
    return found.file.rpartition("/")[2], found.line, found.message


@pytest.mark.parametrize(
    ("part", "good", "bad", "detail"),
    [
        ({"enum": [1]}, 1, True, "`a` is `true`, expected one of `1`"),
        ({"const": False}, False, 0, "`a` is `0`, expected `false`"),
        ({"multipleOf": 0.01}, 19.99, 0.001, "`a` is `0.001`, expected a multiple of `0.01`"),
        ({"maxLength": 2}, "ab", "abc", "`a` has 3 characters, expected at most 2"),
        ({"items": {"required": ["b", "c"]}}, [], [{"c": 1}], "`a[0].b` is missing"),
        ({"additionalProperties": False}, {}, {"b": 1}, '`a` has 1 field that the schema doesn\'t allow: `"b"`'),
        ({"uniqueItems": True}, [1, True], [1, 1], "`a` breaks the schema's `uniqueItems`"),
        ({"format": "date"}, "2024-02-29", "2025-02-29", '`a` is `"2025-02-29"`, expected the format `"date"`'),
        ({"format": "date-time"}, "2025-01-01T10:00:00Z", "soon", '`a` is `"soon"`, expected the format `"date-time"`'),
        ({"format": "uri"}, "https://a.test/?b=1", "a b", '`a` is `"a b"`, expected the format `"uri"`'),
        ({"$ref": "#/$defs/small"}, 1, 2, "`a` is `2`, expected at most `1`"),
    ],
)
def test_failures_name_the_field(tmp_path, part, good, bad, detail):
    check = with_schema(tmp_path, {"properties": {"a": part}, "$defs": {"small": {"maximum": 1}}})
    assert grade(check, {"a": good}).status == "passed"
    assert grade(check, {"a": bad})[:2] == ("failed", detail)


@pytest.mark.parametrize(
    "schema", [{"type": "array"}, {"enum": [1]}, {"not": {}}, {"anyOf": [{"const": 1}]}, {"allOf": [False]}]
)
def test_a_failure_of_the_whole_answer_does_not_quote_it(tmp_path, schema):
    for output in ({"a": "Confidential"}, '"Confidential"', "Confidential"):
        finding = grade(with_schema(tmp_path, schema), output)
        assert finding.status == "failed"
        assert "Confid" not in finding.detail


def test_the_draft_is_the_one_that_the_schema_names(tmp_path):
    old = with_schema(tmp_path, {"$schema": DRAFT_4, "maximum": 1, "exclusiveMaximum": True})
    assert grade(old, 1).detail == "the answer is a number, expected less than `1`"
    beside_a_reference = {"$ref": "#/definitions/any", "definitions": {"any": {}}, "properties": {"a": {"const": 1}}}
    assert grade(with_schema(tmp_path, {"$schema": DRAFT_7} | beside_a_reference), {"a": 2}).status == "passed"
    assert grade(with_schema(tmp_path, beside_a_reference), {"a": 2}).status == "failed"


@pytest.mark.parametrize("named", [{}, {"$id": "https://schemas.test/v1/main.json"}, {"$schema": DRAFT_7}])
def test_local_references_are_followed_and_recorded(tmp_path, named):
    (tmp_path / "parts").mkdir()
    schema = named | {"properties": {"a": {"$ref": "parts/a.json#/$defs/a"}}}
    others = {"parts/a": {"$defs": {"a": {"$ref": "../b.json"}}}, "b": {"enum": ["x"]}}
    for kind in ("valid_schema", "allowed_values"):
        check = with_schema(tmp_path, schema, kind, **others)
        assert [grade(check, {"a": value}).status for value in "xy"] == ["passed", "failed"]
        assert check.sources == {"schema": {f"{name}.json": each for name, each in (others | {"main": schema}).items()}}


def test_a_remote_reference_is_refused_and_never_fetched(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.json"
        file, line, message = problem(tmp_path, {"properties": {"rare": {"$ref": url}}})
        assert select.select([server], [], [], 0)[0] == []
    assert (file, line) == ("main.json", 4)
    assert "never fetched" in message


@pytest.mark.parametrize(
    ("schema", "place", "message"),
    [
        ('{\n"type": }', ("main.json", 2), "not valid JSON"),
        ({"title": "a", "required": "a"}, ("main.json", 3), "not a valid schema at `$.required`"),
        ({"pattern": "("}, ("main.json", 2), "regex"),
        ({"$schema": "draft-99"}, ("main.json", 2), "unknown `$schema`"),
        ({"$ref": "#/$defs/gone"}, ("main.json", 2), "leads nowhere"),
        ({"$ref": "gone.json"}, ("main.json", 2), "leads nowhere"),
        ({"$ref": "bad.json"}, ("bad.json", 2), "not a valid schema"),
        ({}, ("main.json", 1), "checks nothing"),
    ],
)
def test_a_faulty_schema_is_named_with_its_line(tmp_path, schema, place, message):
    found = problem(tmp_path, schema, bad={"type": "text"})
    assert found[:2] == place
    assert message in found[2]


def test_references_in_a_circle_are_refused(tmp_path):
    with pytest.raises(ValueError, match="circle"):
        with_schema(tmp_path, {"$ref": "#"})


def test_the_quick_path_agrees_with_jsonschema(tmp_path):
    schema = {
        "type": "object",
        "properties": {"a": {"enum": [1, "x"]}, "b": {"$ref": "#"}, "c": {"type": ["boolean", "array"]}, "d": False},
        "if": {"properties": {"a": {"const": 1}}},
        "then": {"required": ["c"]},
        "unevaluatedProperties": False,
    }
    check, reference = with_schema(tmp_path, schema), jsonschema.Draft202012Validator(schema)
    scalars = st.sampled_from([1, 1.0, True, "x", None, []])

    @given(st.recursive(scalars, lambda inner: st.dictionaries(st.sampled_from("aabccde"), inner, max_size=3)))
    def agrees(value):
        assert (grade(check, json.dumps(value)).status == "passed") == reference.is_valid(value)

    agrees()


@pytest.mark.parametrize(
    ("output", "parts"),
    [
        ({"kind": 1, "size": None, "owner": None, "tags": [], "free": "other"}, ()),
        ({"kind": True, "size": "XL"}, ("kind", "size")),
        ({"tags": ["a", "z"], "owner": {"role": "guest"}}, ("kind", "tags.*", "owner.role")),
    ],
)
def test_allowed_values_finds_the_enums_of_valid_schema(tmp_path, output, parts):
    properties = {
        "kind": {"enum": [1, 2]},
        "size": {"anyOf": [{"$ref": "#/$defs/size"}, {"type": "null"}]},
        "tags": {"type": "array", "items": {"enum": ["a"]}},
        "owner": {"anyOf": [{"properties": {"role": {"const": "admin"}}, "required": ["role"]}, {"type": "null"}]},
        "free": {"anyOf": [{"enum": ["a"]}, {"type": "string"}]},
        "child": {"$ref": "#"},
    }
    with_schema(tmp_path, {"properties": properties, "required": ["kind"], "$defs": {"size": {"enum": ["S"]}}})
    finding = grade(build("allowed_values", {}, tmp_path, {"valid_schema": {"schema": "main.json"}}), output)
    assert (finding.status, finding.parts) == ("failed" if parts else "passed", parts)
