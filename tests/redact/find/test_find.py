import json
import subprocess
import sys

import pytest

from evalveto.core.wording import quote
from evalveto.formats.config import Redaction
from evalveto.redact.find.spans import Detection
from evalveto.redact.redactor import Redactor

RANDOM = "Zq8Xv3Lm" * 5
LINE = "MIIEvQIBADAN" + RANDOM + "Bgkq+hki/G9w"
BEGIN, END = "-----BEGIN RSA " + "PRIVATE KEY-----", "-----END RSA " + "PRIVATE KEY-----"
SHAPES = {
    "API_KEY": [
        *(prefix + RANDOM for prefix in ["sk-", "sk-proj-", "sk-ant-api03-", "ghp_", "github_pat_", "hf_", "AIza"]),
        *(prefix + RANDOM for prefix in ["xoxb-", "sk_live_", "glpat-", "123456789:AA"]),
        "AKIA" + "Q7" * 8,
        *("ghs_" + rest for rest in [RANDOM[:36], "15368_eyJ" + f"hbGciOiJFUzI1NiJ9.eyJ{RANDOM * 10}.a-_{RANDOM}"]),
    ],
    "JWT": ["eyJ" + f"hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{RANDOM}", "eyJ" + "hbGciOiJIUzI1NiJ9.eyJzdWIi"],
    "PRIVATE_KEY": [f"{BEGIN}\n{LINE}\nabc=\n{END}", f"{BEGIN} {LINE} abc= {END}"],
    "EMAIL": ["ivan.petrov+tag@mail.example.co.uk", "иван@почта.рф", "o'brien@example.ie", "a@b.xn--p1ai"],
    "PHONE": [
        *["+7 (916) 123-45-67", "+79161234567", "89161234567", "8 (495) 123-45-67", "8-916-123-45-67", "916 123-45-67"],
        *["8(4822)12-34-56", "8 916 123 45 67", "+7\u00a0916\u00a0123\u201145\u201167", "+44 (0)20 7946 0958"],
        *["(415) 555-0132", "415-555-0132", "415.555.0132", "+1 415 555 0132 ext. 12", "020 7946 0958"],
        "06 12 34 56 78",
    ],
    "CARD": [
        *["4111111111111111", "4111 1111 1111 1111", "5555-5555-5555-4444", "3782 822463 10005", "2200000000000004"],
        "6205 5000 0000 0000 004",
    ],
    "IBAN": ["DE89370400440532013000", "GB82 WEST 1234 5698 7654 32", "BE68 5390 0754 7034", "no9386011117947"],
    "SSN": ["536-22-1234", "078-05-1120", "536 22 1234"],
    "IP": ["203.0.113.7", "10.0.0.12", "2001:db8::8a2e:370:7334", "2001:db8:0:1:2:3:4:5", "fe80::1"],
}


@pytest.mark.parametrize(("kind", "value"), [(kind, value) for kind in SHAPES for value in SHAPES[kind]])
def test_a_shape_is_hidden_whole_however_the_text_is_written(kind, value):
    for write in (str, json.dumps, repr, ascii, quote, lambda text: json.dumps(json.dumps(text))):
        for around in ("{}", "It is {}.", "строка\n{}\nещё", "({}) and so on", "x={}&y=2", "'{}'", "a\t{}, b"):
            if "'" not in value or write not in (repr, ascii):  # repr would choose other quotes
                assert Redactor().text(write(around.format(value))) == write(around.format(f"[{kind}_1]")), write(
                    around
                )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("api_key=abc123&x=1", "api_key=[SECRET_1]&x=1"),
        ("export OPENAI_API_KEY='two words'", "export OPENAI_API_KEY='[SECRET_1]'"),
        ("STRIPE_KEY=abc123def", "STRIPE_KEY=[SECRET_1]"),
        ('{"password": "correct horse", "a": 1}', '{"password": "[PASSWORD_1]", "a": 1}'),
        (r'{"password": "a\"b c", "a": 1}', '{"password": "[PASSWORD_1]", "a": 1}'),
        ("{'clientSecret': b'abc'}", "{'clientSecret': b'[SECRET_1]'}"),
        ("[(b'x-api-key', b'abc')]", "[(b'x-api-key', b'[SECRET_1]')]"),
        ("Server=db;Pwd=a;b&c;Uid=sa", "Server=db;Pwd=[PASSWORD_1];Uid=sa"),
        ("password=[x](y)z", "password=[PASSWORD_1]"),
        ("db:\n  password: sunshine\n  port: 1", "db:\n  password: [PASSWORD_1]\n  port: 1"),
        ("My password is hunter2.", "My password is [PASSWORD_1]."),
        ("пароль: Кот2024", "пароль: [PASSWORD_1]"),
        ("run --token abc123def now", "run --token [SECRET_1] now"),
        ("GET /v1?key=abc123def&q=1", "GET /v1?key=[SECRET_1]&q=1"),
        ("Authorization: Bearer abc\nHost: x", "Authorization: [SECRET_1]\nHost: x"),
        ('Authorization: Digest user="a", response="f00"\nb', "Authorization: [SECRET_1]\nb"),
        ("Cookie: a=1; session=xyz\nb", "Cookie: [SECRET_1]\nb"),
        ("sent Bearer abc123def.", "sent Bearer [SECRET_1]."),
        ("sent Basic dXNlcjpwYXNz", "sent Basic [SECRET_1]"),
        ("postgres://app:p@ss@db.example.com/x", "postgres://app:[PASSWORD_1]@db.example.com/x"),
        ("redis://:a/b+c@cache:6379", "redis://:[PASSWORD_1]@cache:6379"),
        ("amqp://app:12#x@queue", "amqp://app:[PASSWORD_1]@queue"),
        ("/find?to=ivan%40example.com", "/find?to=[EMAIL_1]"),
        ("http://app:8000/users/ivan@example.com", "http://app:8000/users/[EMAIL_1]"),
        (f"{BEGIN}\n{LINE}\nMIIE", "[PRIVATE_KEY_1]"),
        (f"{BEGIN}\n{LINE}\nThe call failed", "[PRIVATE_KEY_1]\nThe call failed"),
        (f"…{LINE}\n{LINE}\nabc=\n{END}\nnext", "…[PRIVATE_KEY_1]\nnext"),
        ("4111 1111 1111 1111 12/27", "[CARD_1] 12/27"),
        ("2024 4111 1111 1111 1111", "2024 [CARD_1]"),
        ("my card is 4111 1111 1111 1112", "my card is [CARD_1]"),
        ("+7 916 123-45-67 2 times", "[PHONE_1] 2 times"),
        ("415-555-0132 415-555-0133", "[PHONE_1] [PHONE_2]"),
        ("тел. 123-45-67", "тел. [PHONE_1]"),
        ("Call me at 5550132", "Call me at [PHONE_1]"),
        ("SSN: 536221234", "SSN: [SSN_1]"),
        ("from 203.0.113.7:443 and [2001:db8::1]:80", "from [IP_1]:443 and [[IP_2]]:80"),
        ("a@example.com b@example.com a@example.com", "[EMAIL_1] [EMAIL_2] [EMAIL_1]"),
        ("bad \ud800 half", "bad \ufffd half"),
    ],
)
def test_hidden_for_its_context(text, expected):
    redactor = Redactor()
    assert redactor.text(text) == expected
    assert redactor.text(expected) is expected


@pytest.mark.parametrize(
    "text",
    [
        "commit 9f2c1ab 41d07e3b5c0a9d8e7f6a5b4c3d2e1f0a9b8c7d6e sha256:" + "de89" * 16,
        "550e8400-e29b-41d4-a716-446655440000 41111111-1111-1111-1111-501800000009",
        "2024-08-06 06.08.2024 08/06/2024 2024-08-06T12:30:45.123456+03:00 12:30:45 20240806123045 1722945045123",
        "call on 2024-08-06 10:30, or call 06.08.2024; messages in 2023-2024",
        "$1,234,567.89 or 1 234 567,89 руб, 12 500 000 €, +1 500 000, +1234567.89 and 0.4111111111111111",
        "gpt-4o-2024-08-06 claude-3-5-sonnet-20241022 text-embedding-3-small gpt-4-0125-preview",
        "v1.2.3.4, version 1.2.3.4, numpy==1.26.4.1, 3.11.7, Chrome/126.0.0.0, 10.0.19045.3803",
        "pkg@1.2.3 actions/checkout@v6 logo@2x.png @someone",
        "http://127.0.0.1:8000/a 0.0.0.0 ::1 std::vector a[::2] a[10::2] 00:1A:2B:3C:4D:5E",
        "order 123456789, ORD-2024-0012345, #1234567890, the answer is 12345678, tool call 12345678",
        '{"text": "123 456 789"} and the messages came to 22 338 618',
        "max_tokens=1024 idempotency_key=abc123def next_page_token=abc123def key=value token: 5 PWD=/srv",
        "Reset your password: open the app. The password is 8 characters long. A bearer instrument, basic training",
        '{"password": null, "token": "Hello", "authorization": "approved", "api_key": "", "secret": {"a": 1}}',
        "password=*** api_key=${API_KEY} api_key=<your key> task-management-for-everyone-2024",
        "sk-learn-is-a-library-for-learning 50% off C:\\new\\table",
    ],
)
def test_ordinary_text_is_the_same_object(text):
    assert Redactor().text(text) is text


def test_marks_survive_inside_a_match():
    redactor = Redactor(Redaction(patterns={"order id": r"ORD.+"}))
    assert redactor.text("ORD \x02a\x03") == "[ORDER_ID_1]\x02[ORDER_ID_2]\x03"


def test_a_pattern_leaves_placeholders_alone_and_may_match_nothing():
    redactor = Redactor(Redaction(patterns={"номер": r"\d*"}))
    assert redactor.text("a@example.com, 42") == "[EMAIL_1], [НОМЕР_2]"


def test_text_that_keeps_yielding_findings_is_hidden_whole():
    assert Redactor(Redaction(patterns={"last": "a(?!a)"})).text("a" * 10) == "[SECRET_2]"


def test_findings_give_places_in_the_text_as_written():
    text = r"\u0430\na@example.com password=abc"
    assert Redactor().findings(text) == [Detection("EMAIL", 8, 21, False), Detection("PASSWORD", 31, 34, True)]


def test_numbering_follows_first_and_step():
    redactor = Redactor()
    redactor.placeholders.count_from(2, 3)
    assert redactor.text("a@example.com 203.0.113.7") == "[EMAIL_2] [IP_5]"
    redactor.placeholders.count_from(20, 3)
    assert redactor.text("a@example.com b@example.com") == "[EMAIL_2] [EMAIL_20]"


def test_a_value_has_one_placeholder_escaped_or_not():
    assert Redactor().text("я@почта.рф " + json.dumps("я@почта.рф")) == '[EMAIL_1] "[EMAIL_1]"'


def test_ordinary_text_loads_no_format_library():
    code = (
        "import sys; from evalveto.redact.redactor import Redactor;"
        "Redactor().text('gpt-4o-2024-08-06 took 1234 ms at 41d07e3b5c0a9d8e7f6a5b4c3d2e1f0a9b8c7d6e');"
        "print({'phonenumbers', 'stdnum'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


RANDOM = "Zq8Xv3Lm" + "t5Rw9Yb2Kd7Hs4Np" * 8


@pytest.mark.parametrize(
    "key",
    [
        pytest.param("AB" + f"SK{RANDOM[:126]}==", id="bedrock-long-term"),
        pytest.param("bedrock-api-" + f"key-YmVkcm9jay5hbWF6b25hd3MuY29t{RANDOM}=", id="bedrock-short-term"),
        pytest.param("abc8" + f"Q~{RANDOM[:20]}.-~_{RANDOM[:10]}", id="azure-ad"),
        pytest.param("abc7" + f"Q~{RANDOM[:31]}", id="azure-ad-older"),
        pytest.param(f"{RANDOM[:52]}JQQJ" + "99BAACYeBjFXJ3w3AAABACOGx7Kd", id="azure-openai"),
        pytest.param(f"{RANDOM[:76]}+ASt" + "Zq8XvA==", id="azure-storage"),
        pytest.param("sb_" + f"secret_{RANDOM[:31]}", id="supabase"),
    ],
)
@pytest.mark.parametrize("around", ["{}", "It is {}.", "got '{}', sorry"])
def test_keys_of_clouds_are_known_by_their_format(key, around):
    assert Redactor().text(around.format(key)) == around.format("[API_KEY_1]")


def test_a_token_in_the_url_of_a_package_index_is_hidden():
    url = "https://packages.example.com/{}/acme/python/simple/httpx/"
    assert Redactor().text(url.format(RANDOM[:16])) == url.format("[SECRET_1]")
    assert Redactor().text(url.format("public")) == url.format("public")


@pytest.mark.parametrize(
    "text",
    [
        "{} (mobile)",
        "{} is my phone number",
        "Yes, {} is her cell, I think",
        "{} mobile\nAnn",
        "{}-Fax",
        "{} — мой телефон",
        '{{"number": "{}", "type": "mobile"}}',
    ],
)
@pytest.mark.parametrize("number", ["912 34 567", "91234567"])
def test_a_phone_is_found_by_the_label_after_it(text, number):
    assert Redactor().text(text.format(number)) == text.format("[PHONE_1]")


@pytest.mark.parametrize(
    "text", ["2 500 000 mobile users", "12345678 phone cases", "12345678 is my order number", "ship 12345678 home."]
)
def test_a_number_before_other_words_is_no_phone(text):
    assert Redactor().text(text) == text


def test_a_phone_is_found_by_the_type_beside_it():
    assert Redactor().value({"number": 91234567, "type": "mobile"}) == {"number": "[PHONE_1]", "type": "mobile"}


def test_a_text_that_a_pattern_cannot_search_in_time_is_hidden_whole():
    assert Redactor(Redaction(patterns={"slow": "^(a|a)*$"})).text("a" * 60 + "!") == "[SLOW_1]"


@pytest.mark.parametrize("ending", ["", ".", "..", "...", "... and more", "...and more", "…", ".. ."])
def test_a_key_is_hidden_whatever_dots_follow_it(ending):
    key = "abc8" + f"Q~{RANDOM[:20]}.-~_{RANDOM[:10]}"
    assert Redactor().text(f"see {key}{ending}") == f"see [API_KEY_1]{ending}"
