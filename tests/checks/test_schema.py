import json
import select
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalveto.checks.schema.files import SchemaFiles
from evalveto.checks.schema.validation import Validator
from evalveto.core.errors import SuiteError
from evalveto.core.patterns import PatternTimeout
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
        ({"additionalProperties": {"const": 1}}, {}, {"b c": 2}, '`a.*` is `2`, expected `1` (under `"b c"`)'),
        ({"anyOf": [{"maximum": 1}, {"type": "null"}]}, None, 2, "`a` is `2`, expected at most `1`"),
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


@pytest.mark.parametrize(
    "named", [{}, {"$id": "https://schemas.test/v1/main.json"}, {"$id": "An order"}, {"$schema": DRAFT_7}]
)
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
        ('```json\n{"type": "object"}\n```', ("main.json", 1), "remove the Markdown fence"),
        ('{\n// the answer\n"type": "object"}', ("main.json", 2), "JSON has no comments"),
        ('{"type": "object",}', ("main.json", 1), "remove the comma after the last item"),
        ("", ("main.json", 1), "it is empty"),
        ({"title": "a", "required": "a"}, ("main.json", 3), "not a valid schema at `$.required`"),
        ({"pattern": "("}, ("main.json", 2), "regex"),
        ({"$schema": "draft-99"}, ("main.json", 2), "unknown `$schema`"),
        ({"$ref": "#/$defs/gone"}, ("main.json", 2), "leads nowhere"),
        ({"$ref": "gone.json"}, ("main.json", 2), "leads nowhere"),
        ({"$ref": "bad.json"}, ("bad.json", 2), "not a valid schema"),
        ({"$ref": "#/components/a", "components": {"a": {"properties": 3}}}, ("main.json", 5), "not a valid schema"),
        ({}, ("main.json", 1), "checks nothing"),
    ],
)
def test_a_faulty_schema_is_named_with_its_line(tmp_path, schema, place, message):
    found = problem(tmp_path, schema, bad={"type": "text"})
    assert found[:2] == place
    assert message in found[2]


ORDER = {
    "type": "object",
    "properties": {"id": {"$ref": "#/$defs/id"}},
    "required": ["id"],
    "$defs": {"id": {"const": 1}},
}
NAMED = {"name": "order", "strict": True, "schema": ORDER}
WRAPPED = {
    "OpenAI's json_schema": NAMED,
    "response_format": {"response_format": {"type": "json_schema", "json_schema": NAMED}},
    "the Responses API": {"text": {"format": {"type": "json_schema"} | NAMED}},
    "a function": {"type": "function", "function": {"name": "order", "parameters": ORDER}},
    "Anthropic's tool": {"name": "order", "description": "Orders.", "input_schema": ORDER},
    "Bedrock's tool": {"toolSpec": {"name": "order", "inputSchema": {"json": ORDER}}},
    "Gemini": {"responseMimeType": "application/json", "responseSchema": ORDER | {"type": "OBJECT"}},
    "OpenAPI": {"description": "OK", "content": {"application/json": {"schema": ORDER}}},
}


@pytest.mark.parametrize("name", WRAPPED)
def test_a_wrapped_schema_is_unwrapped(tmp_path, name):
    for kind in ("valid_schema", "allowed_values"):
        check = with_schema(tmp_path, WRAPPED[name], kind)
        assert [grade(check, answer).status for answer in ({"id": 1}, {"junk": 1})] == ["passed", "failed"]


def test_a_fault_inside_a_wrapper_has_its_line(tmp_path):
    assert problem(tmp_path, {"name": "a", "schema": {"type": "object", "required": "a"}})[1] == 5


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"name": "Ann", "age": 30}, "checks nothing"),
        ({"name": "order", "shape": ORDER}, "checks nothing"),
        ({"name": "order", "schema": {}}, "checks nothing"),
        ({"inputSchema": ORDER, "outputSchema": ORDER}, "checks nothing"),
        ({"openapi": "3.0.0", "components": {"schemas": {"Order": ORDER}}}, "checks nothing"),
        ({"title": "Order", "$defs": {"order": {"type": "object"}}}, "checks nothing"),
        (
            {"properties": {"a": {"description": "Any."}}, "required": [], "additionalProperties": True},
            "checks nothing",
        ),
        ({"allOf": [{"$ref": "#/$defs/any"}], "$defs": {"any": {}}, "then": False}, "checks nothing"),
        ({"$ref": "#"}, "checks nothing"),
        ([ORDER], "checks nothing"),
        ({"type": "object", "requried": ["a"]}, "did you mean `required`"),
        ({"properties": {"a": {"type": "string", "max_length": 3}}}, "did you mean `maxLength`"),
        ({"type": "object", "name": {"type": "string"}}, "go under `properties`"),
    ],
    ids=str,
)
def test_a_schema_or_a_rule_that_constrains_nothing_is_refused(tmp_path, schema, message):
    assert message in problem(tmp_path, schema)[2]


@pytest.mark.parametrize(
    ("part", "good", "bad"),
    [
        ({"pattern": r"^\p{L}+$"}, ["Zoë", "李"], ["Z1"]),
        ({"pattern": r"(?i)^\<a\>]$"}, ["<A>]"], ["a]"]),
        ({"pattern": r"^\d+$"}, ["12"], ["١٢", "12\n"]),
        ({"pattern": r"^(?<x>\w)\k<x>\u{1F600}$"}, ["aa😀"], ["éé😀"]),
        ({"pattern": r"^[\w-.]+@{a}$"}, ["a-b.c@{a}"], ["a b@{a}"]),
        ({"pattern": r"\A(?P<x>a{,2})-(?P=x)\Z"}, ["a-a"], ["aaa-aaa"]),
        ({"pattern": r"^(\w+\s?)*$"}, ["An ordinary sentence " * 9], ["An ordinary sentence " * 9 + "!"]),
        (
            {"patternProperties": {r"^\p{Lu}$": {"const": 1}}, "additionalProperties": False},
            [{"É": 1}],
            [{"É": 2}, {"é": 1}],
        ),
        ({"patternProperties": {r"^\p{Lu}$": {}}, "unevaluatedProperties": False}, [{"É": 1}], [{"é": 1}]),
        ({"type": "string", "nullable": True}, ["a", None], [1]),
        ({"type": "string", "enum": ["a"], "nullable": True}, ["a", None], ["b"]),
        ({"allOf": [{"$ref": "#/components/schemas/Мой id"}], "nullable": True}, [1, None], ["a"]),
        ({"type": "string", "nullable": False, "x-enum-names": [], "example": {"nullable": True}}, ["a"], [None]),
        ({"const": {"type": "A", "nullable": True}}, [{"type": "A", "nullable": True}], [None]),
        ({"minimum": 0, "exclusiveMinimum": True, "maximum": 1, "exclusiveMaximum": False}, [1], [0, 2]),
        ({"items": [{"type": "string"}], "additionalItems": False}, [["a"]], [[1], ["a", "b"]]),
        ({"format": "time"}, ["14:30", "14:30:00", "14:30:00.5Z", "14:30:00+02:00"], ["25:00", "2pm"]),
        ({"format": "date-time"}, ["2025-01-01T10:00:00", "2025-01-01T10:00:00+02:00"], ["2025-02-30T10:00:00"]),
        ({"format": "uri"}, ["https://a.test/Zürich?a[]=1|2"], ["/path", "see https://a.test"]),
        ({"type": "string", "format": "duration", "contentEncoding": "base64"}, ["-PT1.5S"], [1]),
    ],
    ids=str,
)
@pytest.mark.parametrize("named", [{}, {"$schema": DRAFT_7}], ids=["no draft", "draft 7"])
def test_schemas_as_zod_pydantic_and_openapi_write_them(tmp_path, named, part, good, bad):
    if named and "unevaluatedProperties" in part:
        named = {"$schema": "https://spec.openapis.org/oas/3.1/dialect/base"}
    shared = {"components": {"schemas": {"Мой id": {"type": "integer"}}}}
    check = with_schema(tmp_path, named | shared | {"properties": {"a": part}})
    assert [grade(check, {"a": value}).status for value in good + bad] == ["passed"] * len(good) + ["failed"] * len(bad)
    assert all(grade(check, {"a": value}).detail.startswith("`a") for value in bad)


def test_formats_can_be_ignored(tmp_path):
    with_schema(tmp_path, {"type": "string", "format": "date"})
    assert (
        grade(build("valid_schema", {"schema": "main.json", "ignore_formats": True}, tmp_path), '"a"').status
        == "passed"
    )


ENDLESS, SENTENCE = r"(?=x)|^(\w+\s?)*\1$", "This is an ordinary sentence that goes on for a while and ends here!"


@pytest.mark.parametrize(
    ("part", "value"),
    [
        ({"not": {"pattern": ENDLESS}}, SENTENCE),
        ({"if": {"pattern": ENDLESS}, "then": False}, SENTENCE),
        ({"patternProperties": {ENDLESS: False}}, {SENTENCE: 1}),
        ({"not": {"pattern": r"(?=.*x\d)[ab]"}}, "a" * 1_000_000),
    ],
    ids=["not", "if", "a key", "a long text"],
)
def test_a_pattern_that_runs_out_of_steps_is_never_a_pass(tmp_path, part, value):
    with pytest.raises(PatternTimeout):
        grade(with_schema(tmp_path, {"properties": {"a": part}}), {"a": value})


def test_references_in_a_circle_still_give_a_grade(tmp_path):
    check = with_schema(tmp_path, {"$ref": "#", "type": "object"})
    assert [grade(check, answer).status for answer in ({}, [])] == ["passed", "failed"]


SCALARS = st.sampled_from([0, 1, 1.0, 19.99, 10**30, True, None, "", "x", "É", "😀", "١", "x\n", "10:30", "2025-02-29"])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abÉ"), inner), max_leaves=5
)
RULES = st.sampled_from(
    [
        *({"type": kind} for kind in ("object", "array", "integer", "string")),
        *({"format": name} for name in ("time", "date", "email", "hostname")),
        *({"pattern": pattern} for pattern in (r"^\p{L}$", r"\d", "x$")),
        *({keyword: 1} for keyword in ("const", "maximum", "exclusiveMinimum", "maxLength", "minItems")),
        {"multipleOf": 0.01},
        {"enum": [1, "x"], "nullable": True},
        {"required": ["a"]},
        {"uniqueItems": True},
        {"unevaluatedProperties": False},
    ]
)


def around(inner):
    return st.one_of(
        st.builds(lambda key, part: {key: part}, st.sampled_from(["not", "items", "contains", "propertyNames"]), inner),
        st.builds(lambda key, *parts: {key: parts}, st.sampled_from(["allOf", "anyOf", "oneOf"]), inner, inner),
        st.builds(lambda part: {"anyOf": [part, {"type": "null"}]}, inner),
        st.builds(lambda one, other: {"if": one, "then": other}, inner, inner),
        st.builds(lambda one, other: {"properties": {"a": one}, "additionalProperties": other}, inner, inner),
    )


@given(
    st.recursive(RULES, around, max_leaves=4), st.sampled_from([{}, {"$schema": DRAFT_7}]), st.lists(VALUES, min_size=5)
)
def test_jsonschema_finds_a_fault_just_where_the_compiled_validator_does(tmp_path_factory, part, named, values):
    file = tmp_path_factory.getbasetemp() / "agreement.json"
    file.write_text(json.dumps(named | {"type": "array", "items": part}))
    validator = Validator(SchemaFiles(file))
    for value in values:
        assert bool(validator.faults([value])) == bool(validator.explain([value]))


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
