import random
import re
import string

import pytest

from evalveto.formats.config import Redaction
from evalveto.redact.redactor import Redactor

KEY = "Zq8Xv3Lm" + "t5Rw9Yb2"


@pytest.mark.parametrize(
    "name",
    [
        "OPENAI_API_KEY",
        "STRIPE_KEY",
        "GITHUB_TOKEN",
        "INPUT_GITHUB-TOKEN",
        "AWS_SECRET_ACCESS_KEY",
        "SECRET_KEY_BASE",
        "API_KEY_2",
        "PGPASSWORD",
        "MYSQL_PWD",
        "SMTP_PASS",
        "GH_PAT",
        "SENTRY_DSN",
        "SLACK_WEBHOOK_URL",
        "npm_config__authToken",
    ],
)
def test_a_secret_looking_variable_is_hidden(name):
    assert Redactor(environ={name: KEY}).text(f"got x{KEY}x") == "got x[SECRET_1]x"


def test_other_variables_leave_text_alone():
    environ = {
        "TOKENIZERS_PARALLELISM": "false",
        "MAX_TOKENS": "1024",
        "KEYBOARD": "us-international",
        "PWD": "/srv/application1",
        "OLDPWD": "/srv/application2",
        "SSH_AUTH_SOCK": "/tmp/ssh-x1/agent.1",
        "GIT_AUTHOR_NAME": "release-robot-2000",
        "PASSWORD_FILE": "/run/secrets/db1",
        "GOOGLE_APPLICATION_CREDENTIALS": "/etc/account.json",
        "OPENAI_API_KEY": "test",
        "USE_PASSWORD": "true",
        "PASSWORD_MIN_LENGTH": "128",
        "TOKEN_URL": "https://example.com/oauth2",
        "CACHE_KEY": "linux-py311",
        "EMPTY_SECRET": "",
    }
    text = " ".join(environ.values())
    assert Redactor(environ=environ).text(text) is text


def test_a_short_password_is_hidden_as_a_word():
    redactor = Redactor(environ={"DB_PASSWORD": "cat"})
    assert redactor.text(r"category: cat, a\ncat") == r"category: [SECRET_1], a\n[SECRET_1]"


def test_named_variables_and_passwords_inside_values_are_learned_later_too():
    redactor = Redactor(Redaction(env=["TENANT"]))
    redactor.learn({"TENANT": "acme", "DATABASE_URL": "postgres://app:p%40ss@db/x", "ODBC": "Uid=sa;Pwd=swordfish"})
    assert redactor.text("acme p@ss swordfish app db") == "[SECRET_1] [SECRET_2] [SECRET_3] app db"


@pytest.mark.parametrize(
    ("secret", "part"),
    [("Bearer abc12", "abc12"), ("Basic dXNlcjpwYXNz", "pass"), (f"{KEY}a,{KEY}b", f"{KEY}b"), (f"{KEY}\n", KEY)],
)
def test_the_parts_of_a_secret_are_hidden_singly(secret, part):
    redactor = Redactor()
    redactor.learn_secret(secret)
    assert redactor.text(f"got {part}") == "got [SECRET_1]"


def test_overlapping_secrets_leave_nothing():
    redactor = Redactor(environ={"A_TOKEN": "abcd1234efgh", "B_TOKEN": "efgh5678ijkl", "C_TOKEN": "x1x1x1x1"})
    assert redactor.text("abcd1234efgh5678ijkl x1x1x1x1x1 abcd1234efgh.b@example.com") == (
        "[SECRET_1] [SECRET_2] [SECRET_3]"
    )


def random_key(rng, alphabet, length):
    return "".join(rng.choices(alphabet, k=length))


ALPHABETS = {
    "hex": "0123456789abcdef",
    "base36": string.ascii_lowercase + string.digits,
    "base62": string.ascii_letters + string.digits,
    "base64": string.ascii_letters + string.digits + "+/",
    "base64url": string.ascii_letters + string.digits + "-_",
}


@pytest.mark.parametrize("alphabet", ALPHABETS.values(), ids=ALPHABETS)
def test_a_random_value_is_secret_whatever_its_variable_is_called(alphabet):
    rng = random.Random(1)
    keys = [random_key(rng, alphabet, 32) for _ in range(300)]
    missed = [key for key in keys if key in Redactor(environ={"ACME": key}).text(f"got {key}")]
    assert len(missed) <= 3


@pytest.mark.parametrize("name", ["SUPABASE_SERVICE_ROLE", "LANGFUSE_SK"])
def test_a_chosen_value_is_secret_under_a_name_that_only_hints(name):
    assert Redactor(environ={name: "tangerine-Walrus-91"}).text("got tangerine-Walrus-91") == "got [SECRET_1]"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("GITHUB_SHA", "3d48eae9c1f04b7a8e52d6c0a19f7b3e4d5c6a7b"),
        ("ASSISTANT_ID", "asst_Zq8Xv3Lmt5Rw9Yb2Kd7Hs4Np"),
        ("LLM", "claude-3-5-sonnet-20241022"),
        ("LLM", "Qwen/Qwen3-235B-A22B-Instruct-2507-FP8"),
        ("LLM", "us.anthropic.claude-sonnet-4-20250514-v1:0"),
        ("CLUSTER", "MyCompanyProductionEastCluster"),
        ("GITHUB_REPOSITORY", "acme/customer-support-assistant"),
        ("PYTHONHOME", "/nix/store/9b0x2k4j7h1m3n5p6q8r0s2v4w6y8z1a-python3"),
        ("SURVEY_URL", "https://forms.example.com/d/1FAIpQLSdZq8Xv3Lmt5Rw9Yb2/view"),
        ("OPENAI_BASE_URL", "https://example.com/openai/deployments/gpt-4o-mini-2024-07-18/v1"),
    ],
)
def test_identifiers_paths_and_links_are_no_secrets(name, value):
    assert Redactor(environ={name: value}).text(value) == value


@pytest.mark.parametrize("name", ["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_INDEX", "npm_config_registry"])
def test_a_token_in_the_path_of_an_index_is_hidden(name):
    redactor = Redactor(environ={name: f"https://one.example.com/ https://packages.example.com/{KEY}/acme/"})
    assert redactor.text(f"GET /{KEY}/acme/httpx/") == "GET /[SECRET_1]/acme/httpx/"


@pytest.mark.parametrize("alphabet", ALPHABETS.values(), ids=ALPHABETS)
def test_any_long_piece_of_a_known_key_is_hidden(alphabet):
    rng = random.Random(2)
    for _ in range(50):
        key, length = random_key(rng, alphabet, 32), rng.randint(16, 31)
        start = rng.randint(0, 32 - length)
        hidden = Redactor(environ={"SHOP_KEY": key}).text(f"bad key '{key[start : start + length]}...'")
        assert re.fullmatch(r"bad key '\[SECRET_1\]\.\.\.'", hidden), key


def test_what_a_key_shares_with_ordinary_text_stays():
    environ = {
        "ANTHROPIC_API_KEY": f"sk-ant-api03-{KEY}",
        "SLACK_WEBHOOK_URL": f"https://hooks.example.com/services/{KEY}",
        "OTHER_KEY": "x" * 32,
        "DB_PASSWORD": "ConfigurationManagement",
    }
    text = "Keys begin sk-ant-api03- and go to https://hooks.example.com/services/ in xxxxxxxxxxxxxx. Configuration!"
    assert Redactor(environ=environ).text(text) == text
