"""What is hidden for where it stands is hidden whatever text surrounds the JSON."""

import json

import pytest

from evalveto.formats.config import Redaction
from evalveto.redact.redactor import Redactor

ANSWER = {
    "customer": {"name": "Zelda Fitzwilliam"},
    "address": {"street": "12 Vexley Road", "zip": 94107},
    "passwords": ["hunter2Xyz91"],
    "reply": "It is hunter2Xyz91, Zelda Fitzwilliam",
    "tool": {"name": "refund"},
}
TEXT = json.dumps(ANSWER)
WRITTEN = {
    "after reasoning": f"<think>hm</think>{TEXT}",
    "after a draft": f'<think>I begin with {{"cust</think>{TEXT}',
    "after a draft's value": f'<think>{{"a": "b</think>{TEXT}',
    "amid prose": f"Sure! ['tis [1] {{x}} {TEXT} That's all.",
    "in a fence": f"Here it is:\n```json\n{json.dumps(ANSWER, indent=2)}\n```\nMore?",
    "among others": f'{{"done": false}}\n{TEXT}\n{{"done": true}}',
    "cut off": TEXT[:-1],
    "printed by Python": f"Got {ANSWER}",
    "in a string": "Calling " + json.dumps({"arguments": f"with {TEXT}"}),
    "with a key twice": TEXT[:-1] + ', "customer": {"name": "Zelda Two"}}',
}


def hidden(value):
    return Redactor(Redaction(fields=["customer.name", "address"])).value(value)


@pytest.mark.parametrize("way", WRITTEN)
def test_structure_counts_wherever_it_stands(way):
    clean = hidden(WRITTEN[way])
    assert not [part for part in ("Zelda", "Vexley", "94107", "hunter2") if part in clean]
    assert "refund" in clean
    assert hidden(clean) is clean


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('So {"customer":{"name":"Al"},  "n":1.50} ok', 'So {"customer":{"name":"[NAME_1]"},  "n":1.50} ok'),
        ('So {"address": true}', 'So {"address": [ADDRESS_1]}'),
        ('{"customer": {"name": "Zelda Fitzw', '{"customer": {"name": "[NAME_1]'),
        ('{"address": {"street": "12 Vex\nBye', '{"address": [ADDRESS_1]\nBye'),
        (r'So {"a": "\u00e9 {\"password\": [\"x\"]}"}', r'So {"a": "\u00e9 {\"password\": [\"[PASSWORD_1]\"]}"}'),
    ],
)
def test_the_rest_stays_as_it_is_written(text, expected):
    assert hidden(text) == expected


def test_deep_lists_in_strings_in_deep_lists_do_not_exhaust_the_stack():
    text = "x"
    for _ in range(12):
        text = 'So ["",' + "[" * 98 + json.dumps(text) + "]" * 99
    assert hidden(text) is text


def test_a_finding_may_span_the_items_of_a_list():
    lines = ["-----BEGIN " + "PRIVATE KEY-----", "MIIEvQIBADAN" + "Zq8Xv3Lm" * 5, "-----END " + "PRIVATE KEY-----"]
    assert hidden(f"The key: {json.dumps(lines)}") == 'The key: ["[PRIVATE_KEY_1]"]'
