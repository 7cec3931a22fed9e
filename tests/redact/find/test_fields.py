import json

import pytest

from evalveto.core.wording import quote
from evalveto.formats.config import Redaction
from evalveto.redact.redactor import Redactor


def hiding(*fields):
    return Redactor(Redaction(fields=list(fields)))


def test_keys_strings_and_numbers():
    value = {"a@example.com": [4111111111111111, 12.5, True, None], "b@example.com": {"phone": 5550132}}
    assert Redactor().value(value) == {
        "[EMAIL_3]": ["[CARD_1]", 12.5, True, None],
        "[EMAIL_4]": {"phone": "[PHONE_2]"},
    }


def test_keys_stay_distinct():
    assert sorted(Redactor().value({"a@example.com": 1, "[EMAIL_1]": 2, r"\u0061@example.com": 3}).values()) == [
        1,
        2,
        3,
    ]


def test_values_under_secret_looking_keys_are_hidden_there_and_elsewhere():
    value = {"password": "sunshine", "apiKey": ["k"], "db": {"passwd": 1234}, "note": "try sunshine"}
    assert Redactor().value(value) == {
        "password": "[PASSWORD_1]",
        "apiKey": ["[SECRET_2]"],
        "db": {"passwd": "[PASSWORD_3]"},
        "note": "try [PASSWORD_1]",
    }


def test_an_ordinary_value_is_the_same_object():
    value = {
        "idempotency_key": "abc123def",
        "max_tokens": 1024,
        "token": "Hello",
        "has_password": "maybe",
        "password": None,
        "secret": False,
        "created": 1722945045123,
        "json": '{ "a" :  [1.50] }',
    }
    assert Redactor().value(value) is value


@pytest.mark.parametrize("field", ["name", "NAME", "people.name", "people[*].name", "people.0.name", "people[-1].name"])
def test_a_field_is_a_key_or_a_path(field):
    value = {"reply": {"people": [{"name": "Ivan", "city": "Tver"}]}}
    assert hiding(field).value(value) == {"reply": {"people": [{"name": "[NAME_1]", "city": "Tver"}]}}


def test_a_path_selects_only_its_own_place():
    value = {"customer": {"name": "Ivan"}, "tool": {"name": "refund"}, "customer.name": "Olga"}
    assert hiding("customer.name").value(value) == value | {
        "customer": {"name": "[NAME_1]"},
        "customer.name": "[NAME_2]",
    }


def test_a_field_that_holds_an_object_is_hidden_whole():
    value = {"address": {"street": "1 Elm Road"}, "text": "Sent to 1 Elm Road"}
    assert hiding("address").value(value) == {"address": "[ADDRESS_1]", "text": "Sent to [ADDRESS_2]"}


@pytest.mark.parametrize("around", ["{}", "```json\n{}\n```"])
def test_json_in_a_string(around):
    text = around.format(json.dumps({"customer": {"name": "Иван"}, "card": 4111111111111111}))
    assert hiding("customer.name").value(text) == around.format(
        '{"customer": {"name": "[NAME_1]"}, "card": "[CARD_2]"}'
    )


def test_a_plain_key_is_found_in_text_that_is_not_json():
    assert hiding("name").text("KeyError in {'name': 'Ivan', 'n': 1") == "KeyError in {'name': '[NAME_1]', 'n': 1"


def test_within_hides_selected_values_in_any_text_and_shares_numbers():
    redactor = hiding("customer.name")
    view = redactor.within(None, json.dumps({"customer": {"name": 'Иван "Ваня" Петров'}}))
    detail = "name is " + quote('Иван "Ваня" Петров')
    assert view.text(detail) == "name is " + quote("[NAME_1]")
    assert redactor.text(detail) is detail
    assert redactor.text("a@example.com") == "[EMAIL_2]"
    redactor.learn_secret("learned-later")
    assert view.text("learned-later") == "[SECRET_3]"


def test_within_many_values():
    people = [{"name": name} for name in [*(f"Person {n}x" for n in range(500)), "Li"]]
    assert hiding("name").within(people).text("Person 499x, Li, Lisbon") == "[NAME_1], [NAME_2], Lisbon"
