import base64
import json
import string
from urllib.parse import quote, quote_plus

from hypothesis import given, settings
from hypothesis import strategies as st

from evalveto.formats.config import Redaction
from evalveto.redact.redactor import Redactor

FRAGMENTS = [
    *["a@example.com", "4111 1111 1111 1111", "+79161234567", "203.0.113.7", "password=", "token: ", "Bearer "],
    *["://u:", "[EMAIL_1]", "-----BEGIN " + "PRIVATE KEY-----", "\\n", "\\u0430", "\\ud83d", "%40", "\ud800", "abc123"],
    *['"name": ', "phone ", "٣", "²", "İ", *"\x02\x03\\\"'@.:-[]{} \n1"],
]
texts = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=12).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts | st.just("password"), inner, max_size=3),
    max_leaves=8,
)
secrets = st.text(string.ascii_letters + string.digits + string.punctuation + " яé😀", min_size=8, max_size=40).map(
    lambda middle: f"Q7{middle}z"
)


def marks(text):
    return [character for character in text if character in "\x02\x03"]


def shape(value):
    if isinstance(value, dict):
        return [shape(item) for item in value.values()]
    return [shape(item) for item in value] if isinstance(value, list) else None


@settings(max_examples=500)
@given(texts)
def test_text_is_idempotent_encodable_and_keeps_marks(text):
    redactor = Redactor(Redaction(fields=["name"], patterns={"code": r"c\d+"}), {"DB_PASSWORD": "abc"})
    once = redactor.text(text)
    assert redactor.text(once) is once
    assert once.encode().decode() == once
    assert marks(once) == marks(text)


@given(texts)
def test_findings_are_ordered_and_apart(text):
    found = Redactor().findings(text)
    edges = [0, *(edge for finding in found for edge in (finding.start, finding.end)), len(text)]
    assert edges == sorted(edges)
    assert all(finding.start < finding.end for finding in found)


@given(values)
def test_a_value_keeps_its_shape_and_stays_json(value):
    hidden = Redactor().value(value)
    assert shape(hidden) == shape(value)
    assert json.loads(json.dumps(hidden, ensure_ascii=False).encode()) == hidden


@given(secrets)
def test_a_secret_is_hidden_in_each_text_encoding(secret):
    redactor = Redactor(environ={"API_KEY": secret})
    escaped = json.dumps(secret)[1:-1]
    for form in (
        *(secret, escaped, json.dumps(escaped)[1:-1], escaped.replace("/", "\\/"), repr(secret)[1:-1]),
        *(quote(secret), quote(secret, safe=""), quote_plus(secret)),
    ):
        assert redactor.findings(f"< {form} >") == [("SECRET", 2, 2 + len(form), True)], form


@given(
    secrets, st.binary(max_size=7), st.binary(max_size=4), st.sampled_from([base64.b64encode, base64.urlsafe_b64encode])
)
def test_a_secret_is_hidden_anywhere_in_base64(secret, before, after, encode):
    data = secret.encode()
    found = Redactor(environ={"API_KEY": secret}).findings(encode(before + data + after).decode())
    first, last = -(-len(before) * 4 // 3), (len(before) + len(data)) * 4 // 3
    assert any(finding.start <= first and last <= finding.end for finding in found)


@given(st.uuids(), st.binary(min_size=20, max_size=32), st.datetimes(), st.decimals(0, 10**9, places=2))
def test_ids_dates_and_amounts_survive(uuid, digest, moment, amount):
    text = f"{uuid} at a{digest.hex()} on {moment.isoformat()}, {moment:%d.%m.%Y %H:%M}, paid {amount} or ${amount:,}"
    assert Redactor().text(text) is text


def test_a_text_that_was_clean_is_hidden_once_it_is_known_to_be_secret():
    redactor, answer = Redactor(Redaction(fields=["name"])), {"tulip-garden": "Marigold"}
    assert redactor.value(answer) is answer
    assert redactor.within({"name": "Marigold"}).value(answer) == {"tulip-garden": "[NAME_1]"}
    assert redactor.value(answer) is answer
    redactor.learn_secret("tulip-garden")
    assert redactor.value(answer) == {"[SECRET_2]": "Marigold"}
