import pytest

from evalveto.redact.redactor import Redactor
from tests.redact.find.caught import KEY, check_caught


@pytest.mark.parametrize(
    "answer",
    [
        *["Your API key is:\n\n**{}**", "Here is your new password:\n**{}**", "Your password is:\n\n### {}"],
        *["*Password:* {}", "_Password_: _{}_", "__API key__: __{}__", "API\\_KEY: {}", "Password: 🔑 {}"],
        *["<p><strong>Password:</strong> {}</p>", "<li><b>API key:</b> <code>{}</code></li>", "Password:<br>{}"],
        *["<tr><td>Password:</td><td>{}</td></tr>", "<dl><dt>Password</dt><dd>{}</dd></dl>", "Password:&nbsp;{}"],
        *["<h3>API key</h3>\n<pre><code>{}</code></pre>", '<div class="a">Password</div><div class="b">{}</div>'],
        *["<password><![CDATA[{}]]></password>", "[Password](https://example.com/help): {}", "Password：{}"],
    ],
)
def test_markup_is_passed_over(answer):
    check_caught(answer.format(KEY))


@pytest.mark.parametrize(
    "text",
    [
        "<p><strong>Password:</strong> {}</p>",
        "<tr><td>Password:</td><td>{}</td></tr>",
        "🔑 **Password:** <i>{}</i>",
    ],
)
@pytest.mark.parametrize("password", [KEY, "Sun&shine1"])
def test_the_markup_stays(text, password):
    assert Redactor().text(text.format(password)) == text.format("[PASSWORD_1]")


@pytest.mark.parametrize("password", ["a<b>c1", "__sun__", "x&amp;y"])
def test_what_looks_like_markup_in_a_password_goes_with_it(password):
    assert Redactor().text(f'password="{password}"') == 'password="[PASSWORD_1]"'
