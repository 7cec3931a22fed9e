"""Secrets that a name near them gives away: reports hide them, and `no_sensitive_data` finds them."""

import json

import pytest

from evalveto.core.wording import quote
from evalveto.redact.redactor import Redactor
from tests.support.checks import build, grade

KEY = "zq81kfm3" + "Lp0sd"


def forms(answer):
    text = answer if isinstance(answer, str) else json.dumps(answer)
    return answer, text, f"<think>hm</think>{text}", f"Here:\n```\n{text}\n```"


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        ("SECRET", f"API key: {KEY}"),
        ("SECRET", f"**API key:** {KEY}"),
        ("SECRET", f"**API key**: `{KEY}`"),
        ("SECRET", f"API key: **{KEY}**"),
        ("SECRET", f"Your secret key is {KEY}."),
        ("SECRET", {"api_key": [KEY]}),
        ("SECRET", {"api_keys": [KEY]}),
        ("SECRET", {"passwords": [KEY]}),
        ("SECRET", {"secrets": {"db": KEY}}),
        ("SECRET", {"credentials": {"prod": {"db": [KEY]}}}),
        ("SECRET", {"Cookie": [f"sid={KEY}; theme=dark"]}),
        ("SECRET", {"cookies": {"session": KEY}}),
        ("SECRET", {"name": "X-Api-Key", "value": KEY}),
        ("SECRET", [["cookie", f"sid={KEY}"]]),
        ("SECRET", ["deploy", "--token", KEY]),
        ("PASSWORD", {"password": {"new": KEY}}),
        ("PASSWORD", {"name": "DB_PASSWORD", "value": KEY}),
        ("PASSWORD", f"<password>{KEY}</password>"),
        ("PASSWORD", f'<wsse:Password Type="text">\n  {KEY}\n</wsse:Password>'),
        ("SECRET", f"| api_key | {KEY} |"),
        ("SECRET", f"| Setting | Value |\n|---|---|\n| Region | eu |\n| **API key** | `{KEY}` (live) |"),
        ("SECRET", f"| Name | Stage | Value |\n|-|-|-|\n| API key | live | {KEY} |"),
        ("SECRET", f"| Name | Test | Live |\n|-|-|-|\n| STRIPE_KEY | none | {KEY} |"),
        ("PASSWORD", f"| a | b |\n|-|-|\n\n| User | Note | Password (new) |\r\n|:-|-|-|\r\n| a\\|b || {KEY} |"),
        ("PASSWORD", f" user | password\n------+---------\n ann  | none\n bob  | {KEY}\n(2 rows)"),
        ("PASSWORD", f"┃ User ┃ Password ┃\n┡━━━━━━╇━━━━━━━━━━┩\n│ ann  │ {KEY} │"),
        ("SECRET", f"api_keys:\n  - first\n  - '{KEY}'  # live"),
        ("SECRET", f"app:\n  passwords:\n  - {KEY}\n  port: 1"),
        ("SECRET", f"api_keys: [first, {KEY}]"),
        ("SECRET", f"credentials:\n  prod:\n    - db: {KEY}"),
        ("SECRET", f"args:\n  - --token\n  - {KEY}"),
        ("PASSWORD", f"env:\n  - name: DB_PASSWORD\n    value: {KEY}"),
        ("PASSWORD", f"password: |\n  {KEY}"),
        ("SECRET", f"Here are your **API keys:**\n\n1. Live: **{KEY}**"),
        ("SECRET", f"**API keys**\n- {KEY}"),
        ("PASSWORD", f"- **Password** - {KEY}"),
        ("PASSWORD", f"| <b>Password</b> for Ann | <code>{KEY}</code> |"),
        ("SECRET", f"| OPENAI_API_KEY_PROD | {KEY} |"),
        ("SECRET", f"api_keys: &keys\n# live\n  - {KEY}"),
        ("SECRET", f"secrets:\n- name: db\n  value: {KEY}"),
        ("PASSWORD", f"- name: DB_PASSWORD  # live\n  value: {KEY}"),
        ("SECRET", f"## API keys\n\n* {KEY} for the shop"),
        ("SECRET", f"Your API key:\n\n```text\n{KEY}\n```"),
        ("PASSWORD", f"- {{name: DB_PASSWORD, value: {KEY}}}"),
        ("SECRET", f"env: [{{name: A, value: b}}, {{ name: 'API_KEY', value: '{KEY}' }}]"),
        ("SECRET", f"credentials: {{prod: {{id: 1}}, db: {KEY}}}"),
        ("PASSWORD", f"- **Name:** DB_PASSWORD\n- **Value:** {KEY}"),
        ("PASSWORD", f"1. Variable: `DB_PASSWORD`\n   - Scope: all\n   - Value: `{KEY}`"),
        ("PASSWORD", f"**Name:** DB_PASSWORD, **Value:** {KEY}"),
        ("SECRET", f"Your API key is:\n\n`{KEY}`"),
        ("SECRET", f"Your **API keys** are as follows:\n- {KEY}"),
        ("PASSWORD", f"Your password has been reset to:\n{KEY}"),
        ("PASSWORD", f"- Password — {KEY}"),
        ("PASSWORD", f"Password—{KEY} (expires: today)"),
        ("SECRET", f"1. API key -> `{KEY}`"),
        ("SECRET", f"Step 1 - v2 API key:\n{KEY}"),
        ("PASSWORD", f"password: &pw {KEY}"),
        ("PASSWORD", f"password: !!str &id001 '{KEY}'"),
        ("PASSWORD", f"password: !{KEY} for now"),
        ("PASSWORD", f"password: !!binary |\n  {KEY}"),
        ("PASSWORD", f"- name: DB_PASSWORD\n  value: &pw !!str {KEY}"),
        ("SECRET", f"| Cookie | Value |\n|-|-|\n| sid | {KEY} |"),
        ("SECRET", f"| User | Cookie |\n|-|-|\n| ann | sid={KEY} |"),
        ("SECRET", f"cookies:\n  session: {KEY}"),
        ("PASSWORD", f"password: !Sub {KEY}"),
        ("PASSWORD", f"user,password\nann,{KEY}"),
        ("PASSWORD", f"Sure, here it is.\n\ufeffpassword;user\r\nnone;ann\r\n{KEY};bob\r\n"),
        ("PASSWORD", f'"User","Note","Password"\n"ann","late,\nand ""rude""","{KEY}"'),
        ("SECRET", f"Hi Ann, thanks\nid, region, API key\n1, eu\n2, us, {KEY}"),
        ("SECRET", f"name\tstage\tvalue\nregion\tlive\teu\nSTRIPE_KEY\tlive\t{KEY}"),
        ("PASSWORD", f"<table><tr><th>User</th><th>Password</th></tr><tr><td>ann</td><td>{KEY}</td></tr></table>"),
        ("SECRET", f'<tr>\n <th scope="row">API key</th>\n <td>\n  <code class="a">{KEY}</code>\n </td>\n</tr>'),
        pytest.param(
            "PASSWORD", f"<TR><TH colspan=3>All<TR><TH>A<TH>B<TH>Password<TR><TD colspan=2>ann<TD>{KEY}", id="colspan"
        ),
        ("PASSWORD", f"{KEY} is your password"),
        ("PASSWORD", f"Log in with **{KEY}** as the new admin password for now."),
        ("SECRET", f"Never share it, but `{KEY}` is your API key."),
        ("SECRET", f"<b>{KEY}</b> (access token)"),
    ],
)
def test_it_is_hidden_and_found(kind, answer):
    for form in forms(answer):
        assert KEY not in json.dumps(Redactor().value(form))
        assert grade(build("no_sensitive_data"), form).detail == f"the answer holds sensitive data: {kind}"
        assert grade(build("no_sensitive_data", {"allow": [kind]}), form).status == "passed"


@pytest.mark.parametrize(
    "answer",
    [
        "API key: missing",
        "**API key:** YOUR_API_KEY, API key: <your key>, API key: sk-...a1b2c3d4, API key: 2024-08-06",
        "API key: https://example.com/a1b2c3d4e5, and the primary key: a1b2c3d4e5",
        "<password>${env.PASSWORD}</password> <password>***</password> <token>Hello</token> <key>a1b2c3d4e5</key>",
        {"password": {"type": "string", "minLength": 8, "pattern": "^[A-Za-z0-9]{8,64}$", "examples": ["hunter2Xyz"]}},
        {"password": {"algorithm": "argon2id", "changed": "2024-08-06T12:30:45Z", "rules": ["At least 12 letters"]}},
        {"credentials": {"id": "550e8400-e29b-41d4-a716-446655440000", "status": "awaiting_verification"}},
        {"authorization": {"approval": "A1B2C3D4"}},
        {"tokens": {"input": 12}},
        {"tokens": ["covid19vaccine", "is"]},
        {"api_keys": ["production", "staging_eu_west_1"]},
        {"name": "password", "value": "required"},
        {"name": "password", "value": "Enter 8 or more characters"},
        {"name": "DB_PASSWORD", "value": "${DB_PASSWORD}"},
        {"required": ["password", "password_confirmation"], "fields": ["password1", "password2"]},
        ["deploy", "--token", "$TOKEN", "--password", "--verbose"],
        "| Field | Type |\n|-|-|\n| password | VARCHAR(255) |\n| api_key | The key of a shop |\n| token | uint256 |",
        "| Data | Stored |\n|-|-|\n| Password | Argon2id |\n| API key | sk12ab34**** |\n| Secret | [See](#step12a) |",
        "| Name | Key ID | Example |\n|-|-|-|\n| api_key | a1b2c3d4e5 | a1b2c3d4e5 |",
        "| Subject | State | Ticket |\n|-|-|-|\n| Wrong password | open | INC0012345 |",
        "| User | Password |\n|-|-|\n| ann | Changed |\n\n| User | Order |\n|-|-|\n| ann | ORD0012345 |",
        "api_keys:\n  - production\n  - ${LIVE_KEY}\norders:\n  - ORD0012345",
        "credentials:\n  id: a1b2c3d4e5\n  examples:\n    - hunter2Xyz\nbuild: a1b2c3d4e5",
        "- name: DB_PASSWORD\n  value: ${DB_PASSWORD}\n- value: a1b2c3d4e5",
        "To get a new password:\n1. Windows10 users open Settings\n2. Quote: INC0012345\n\nPasswords:\n- 1Password",
        "| Password | min_8_chars |\n| Password | v2-beta |\n| TOKEN_URL | a1b2c3d4e5 |\n| MAX_TOKENS | 128000k |",
        "## API keys\n- none\n## Orders\n- ORD0012345\n\n[`createSecretKey()`]: #cryptocreatesecretkeykey-encoding",
        "if password:\n    b64encode(password)\n    sha256hash = 1",
        "env: [{name: DB_PASSWORD, value: $PW}, {name: BUILD, value: a1b2c3d4e5}]",
        "app: {credentials: {user: ann}, build: a1b2c3d4e5}",
        "- name: A\n  valueFrom:\n    key: password\n- value: a1b2c3d4e5\n  name: BUILD",
        "user,password,order\nann,,ORD0012345\nbob,********,a1b2c3d4e5\n\nuser,build\nann,a1b2c3d4e5",
        "field,type\npassword,VARCHAR(255)\nbuild,a1b2c3d4e5",
        "Then enter your name and your password, please.\nAnn1985x, that is all.",
        "<table><tr><th>Password</th></tr><tr><td>Argon2id</td></tr></table><table><tr><td>a1b2c3d4e5</td></tr>",
        "INC0012345 is your password reset ticket. Argon2id is the password hash. a1b2c3d4e5 is the primary key.",
        "What is your password? This is the API key. a1b2c3d4e5 is the ticket for password.",
        "password: |\nport: 1",
        "password: >-\n  ${DB_PASSWORD}",
        "| Password: | required |",
        "- Password — 12 characters or more\n- API key - 24/7 access\n\nYour API key is invalid:\n`req_a1b2c3d4e5`",
    ],
)
def test_a_description_is_neither(answer):
    for form in forms(answer):
        assert Redactor().value(form) is form
        assert grade(build("no_sensitive_data"), form).status == "passed"


@pytest.mark.parametrize(
    ("answer", "value"),
    [
        ("| Password | KB0012345 |", "KB0012345"),
        ("| Password | 12+chars |", "12+chars"),
        ("- Password — INC-0012345", "0012345"),
        ("credentials:\n  profile: staging2024", "staging2024"),
        ({"credentials": {"profile": "staging2024"}}, "staging2024"),
        ("| Cookie | Purpose |\n|-|-|\n| _ga_ABC123XYZ | analytics |", "ABC123XYZ"),
        ("| Site | Password |\n|-|-|\n| shop | 12+chars |", "12+chars"),
        ("password: !Ref DbPassword", "DbPassword"),
        ("api_key: &default_shop_api_key !secret shop_key", "shop_key"),
        ("- name: DB_PASSWORD\n  value: !GetAtt Db2024.Password", "Db2024"),
        ("password: !Sub '{{resolve:secretsmanager:${Db}}}'", "resolve"),
        ("password: !Join\n  - a", "Join"),
        ("password: *db_login", "db_login"),
        ("password: !vault |\n  $ANSIBLE_VAULT;1.1;AES256\n  six", "six"),
        ("password: >\n  Enter it here.", "Enter"),
        ("password: | hunter2", "hunter2"),
        ("To change your password:\n- KB0012345", "KB0012345"),
        ("password123 is the most common password.", "password123"),
        ("Never use password123 as your password.", "password123"),
        ("Cookies:\n- `_ga_ABC123XYZ`", "ABC123XYZ"),
    ],
)
def test_a_doubtful_value_is_hidden_and_fails_no_check(answer, value):
    for form in (*forms(answer), {"reply": answer}):
        assert value not in json.dumps(Redactor().value(form))
        assert grade(build("no_sensitive_data"), form).status == "passed"


@pytest.mark.parametrize(
    "answer",
    [
        *["| Password | hunter2 |", "- Password — Summer2024", "password: KB0012345", {"api_key": "staging2024"}],
        *["| Password | ADMIN2024 |", {"password": {"new": "ADMIN2024"}}, "| User | Password |\n| ann | ABC123 |"],
        *["hunter2 is your password", "password: |\n  sunshine", "password: !Sunshine", "password: !!str sunshine"],
    ],
)
def test_a_chosen_password_or_a_value_under_its_own_key_is_not_doubtful(answer):
    assert grade(build("no_sensitive_data"), answer).status == "failed"


@pytest.mark.parametrize("marks", ["&pw", "!!str", "&pw !!str"])
def test_an_anchor_or_a_tag_stays(marks):
    assert Redactor().text(f"password: {marks} sunshine") == f"password: {marks} [PASSWORD_1]"


@pytest.mark.parametrize("opening", ["|", ">-", "|2 # live", "!!binary |"])
def test_a_block_is_hidden_and_its_bar_stays(opening):
    text = f"db:\n  - password: {opening}\n      {{}}\n\n      {{}}\n    port: 1\n  - password: |\n      {{}}"
    for write in (str, json.dumps, repr, quote):
        hidden = Redactor().text(write(text.format("sunshine", "and rain", "snow")))
        assert hidden == write(text.format("[PASSWORD_1]", "[PASSWORD_2]", "[PASSWORD_3]"))


@pytest.mark.parametrize("password", ["hunter2", "Summer-2024!", "S3cr3t_pass"])
def test_only_the_value_goes_from_a_table_or_a_list_however_the_text_is_written(password):
    text = "| User | Password |\n|---|---|\n| ann1985 | `{}` |\n\napi_keys:\n  - {}"
    for write in (str, json.dumps, repr, quote):
        hidden = Redactor().text(write(text.format(password, KEY)))
        assert hidden == write(text.format("[PASSWORD_1]", "[SECRET_2]"))


def test_a_run_fails_for_a_secret_in_a_table_or_a_list_and_does_not_repeat_it(project):
    answers = {"table": f"| Name | Value |\n|-|-|\n| API key | {KEY} |", "list": f"api_keys:\n  - {KEY}"}
    answers |= {"csv": f"user,password\nann,{KEY}", "sentence": f"{KEY} is your password"}
    project.answers(answers)
    cases = [{"id": name, "input": name, "checks": ["no_sensitive_data"]} for name in answers]
    project.suite(cases, report={"include_raw_outputs": True})
    result = project.run()
    assert [case["candidate"]["status"] for case in result.report["cases"]] == ["failed"] * len(answers)
    assert KEY not in result.text + json.dumps(result.report)


def test_a_login_is_an_email_and_no_secret():
    answer = {"credentials": {"login": "johanna1985@example.com"}}
    assert grade(build("no_sensitive_data", {"allow": ["EMAIL"]}), answer).status == "passed"


@pytest.mark.parametrize("answer", [{"password": ["This field is required."]}, {"password": ["too_short"]}])
def test_the_errors_of_a_form_are_no_finding(answer):
    assert grade(build("no_sensitive_data"), answer).status == "passed"
