import pytest

from evalveto.redact.redactor import Redactor
from tests.redact.find.caught import KEY, check_caught

CODE = [
    *["OpenAI(api_key=os.environ['OPENAI_API_KEY'])", "connect(user=user, password=password)", "password = hashed"],
    *["password: SecretStr", "password: z.string().min(8),", "token: Optional[str] = None", "password = password2"],
    *["api_key: os.environ/AZURE_API_KEY", "id-token: write", "$password = $_POST['password'];", "password=%s"],
    *["UPDATE users SET password = $1", "WHERE password = :password;", "password: ${DB_PASSWORD:?required}"],
    *['password = getpass("Password: ").strip()', 'password = password.encode("latin1")', "password = sha256(a)"],
    *["typeof password === 'function'", 'api_key = get_secret("prod/openai2024")', 'S3_KEY = "uploads/2024/a1.pdf"'],
    *["def connect(password=None):", "function derive(password: Uint8Array, salt: Uint8Array)"],
    *["git clone git@github.com:acme/app.git", "scp a deploy@example.com:/srv", "ssh deploy@example.com"],
]
STAND_INS = [
    *["Authorization: Bearer YOUR_API_KEY", 'API_KEY="your-api-key-here"', 'api_key = "sk-xxxxxxxx"'],
    *[
        'api_key="ollama"',
        'curl -u "$USER:$TOKEN"',
        "postgresql://user:password@localhost/db",
        'token: "{{ a_token }}"',
    ],
    *["Password: (leave blank)", "**Password:** *(leave blank)*", "Password: N/A", "<label>Password:</label><input>"],
    *["<th>Password:</th><th>Role</th>", 'password: "Password is required"', "password: HTTP Basic Auth password"],
]


@pytest.mark.parametrize("text", [*CODE, *STAND_INS])
def test_code_and_stand_ins_fail_no_check(text):
    for answer in (text, f"Like this:\n```\n{text}\n```", {"reply": text}):
        assert not Redactor().kinds_in(answer)


@pytest.mark.parametrize("value", ["os.environ", "your-password", "$PW", "changeme"])
def test_they_are_hidden_all_the_same(value):
    assert Redactor().text(f"password={value}") == "password=[PASSWORD_1]"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[(text, "hunter2") for text in ('password = "{}"', "password: {}", "password = {}", "f(password={})")],
        *[(text, "sunshine") for text in ("DB_PASSWORD={}", "password: {}", "Server=a;Pwd={};", "secret: '{}'")],
        *[("password={}", value) for value in ("$ecr3t!x", "Xk9(mQ2vLp7", "Kq.zT8!mw2", "john.doe1985", "1234")],
        ('api_key="{}"', "q{Rv}7^z$(Lp"),
        *[('password = "{}"', value) for value in ("MySecretPass123", "password123", "Purple monkey dishwasher")],
        *[("api_key={}", value) for value in (KEY, "abc123", "qWhdKzmxNvbrTyla", "my-secret-key-12345")],
        ("Authorization: Bearer {}", "abc123def"),
        ("{}:hunter2", "ann@example.com"),
    ],
)
def test_a_literal_fails_the_check(text, value):
    check_caught(text.format(value), value)
