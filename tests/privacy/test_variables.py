import pytest

from evalveto.formats.config import Redaction
from evalveto.privacy.redactor import Redactor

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
