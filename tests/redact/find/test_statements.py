import pytest

from evalveto.redact.redactor import Redactor
from tests.redact.find.caught import KEY, check_caught

IN_CODE = [
    *['api_key: str = "@"', 'const apiKey: string = "@";', 'static API_KEY: &str = "@";', 'var password string = "@"'],
    *['char password[] = "@";', '#define WIFI_PASSWORD "@"', 'api_key <- "@"', 'if (password === "@") {'],
    *['password: SecretStr = SecretStr("@")', 'api_key: Optional[str] = Field(default="@")', 'db.setPassword("@");'],
    *['key = process.env.API_KEY || "@";', 'api_key = os.environ.get("A") or "@"', "password: ${DB_PASSWORD:-@}"],
    *["get(url, auth=('admin', '@'))", 'server.login("bob", "@")', 'API_KEY_PROD = "@"', "SECRET_KEY_BASE=@"],
    *["CREATE USER bob WITH PASSWORD '@';", "CREATE USER bob IDENTIFIED BY '@';", "ENV DB_PASSWORD @"],
    *['<add key="ApiKey" value="@"/>', '<meta content="@" name="api-key">', "<key>APIKey</key>\n<string>@</string>"],
    'variable "db_password" {\n  default = "@"\n}',
]
IN_COMMANDS = [
    *["curl -u admin:@ https://example.com", 'curl -X POST \\\n  --user "bob:@"', "mysql -u root -p@ shop"],
    *["docker login -u bob -p @", 'echo "@" | docker login --password-stdin', 'gh secret set API_KEY --body "@"'],
    "aws configure set aws_secret_access_key @",
]
IN_SENTENCES = [
    *["I've reset your password to @.", "The password for the staging database is `@`.", "Login: admin / @"],
    *["Use this password when you sign in:\n\n@", "Here's your access token, valid for an hour: @", "User: a, Pass: @"],
    *["I found the password. It's @", "Done. API key (keep it safe):\n\n> @", "Password (temporary): @"],
]


@pytest.mark.parametrize("answer", [*IN_CODE, *IN_COMMANDS, *IN_SENTENCES])
def test_a_secret_some_way_after_its_name_is_caught(answer):
    check_caught(answer.replace("@", KEY))


@pytest.mark.parametrize("answer", ['password: str = "{}"', "curl -u bob:{}", "ALTER USER a WITH PASSWORD '{}';"])
def test_a_word_is_enough_where_only_a_password_can_stand(answer):
    check_caught(answer.format("sunshine"), "sunshine")


@pytest.mark.parametrize(
    ("answer", "value"),
    [
        ("Your password was reset. Reference: {}", KEY),
        ("Your API key has been rotated. The new one is {}.", KEY),
        ("Enter your password to {}.", "Office365"),
        ("mysql -u root -p {}", "shop2024"),
    ],
)
def test_what_may_be_something_else_is_only_hidden(answer, value):
    assert value not in Redactor().text(answer.format(value))
    assert not Redactor().kinds_in(answer.format(value))


@pytest.mark.parametrize(
    "text",
    [
        *["docker run -u 1000:1000 -p 8080:80 app", "mkdir -p build2024x", '<input type="password" value="">'],
        *['TOKEN_MODEL = "gpt-4o-2024-08-06"', "Pass the API key to a new OAuth2Client.", "See section 4.2.1.3."],
    ],
)
def test_other_options_and_values_stay(text):
    assert Redactor().text(text) is text


def test_a_loose_hint_in_a_variable_makes_no_secret():
    assert not Redactor(environ={"PROMPT": "lang=en. Send your password to Office365."}).kinds_in("Open Office365")
