import pytest

from evalveto.redact.redactor import Redactor
from tests.redact.find.caught import check_caught

HEX = "9f8e7d6c5b4a3928" + "1706f5e4d3c2b1a0"


@pytest.mark.parametrize("password", ["Xk9#mP2$vL", "hG7kLp92xQ", "Welcome2026!", "Maple2026"])
@pytest.mark.parametrize(
    "answer",
    [
        *["The temporary password for jsmith is {}.", "The password for the staging database is {}."],
        *["The password for your account is {}", "The password on the router was `{}`."],
        *["The password of user j.smith is now {}.", "The password to staging will be {} until Friday."],
        *["The password to unlock your PDF is {}.", "The password for Mr. Smith's laptop is **{}**."],
        *["The password associated with your account is {}.", "The password I set for you is {}."],
        *["I've reset the password for jsmith to {}.", "Your password for portal.example.com has been reset to {}."],
        "The password for the guest Wi-Fi in the main lobby of our Berlin office is {}.",
        *["Sign in with the temporary password {}", "Your old password was {}.", "Your password is {} so keep it."],
    ],
)
def test_a_sentence_that_gives_a_password_is_caught(answer, password):
    check_caught(answer.format(password), password)


@pytest.mark.parametrize(
    ("answer", "value"),
    [
        ("The API key for your account is {}.", HEX),
        ("Your access token for the sandbox is {}.", HEX),
        ("The passcode for the meeting is {}.", "482913"),
        ("The password for the router is {}.", "Sun$hine"),
        ("Credentials: admin / {}", "Xk9mP2vL7q"),
        ("The password is {} keep it safe", "Xk9mP2vL7q"),
        ("The password is {} keep it safe", "hunter2"),
    ],
)
def test_other_values_that_a_sentence_gives_are_caught(answer, value):
    check_caught(answer.format(value), value)


@pytest.mark.parametrize("start", ["Your password is ", "The password for your account is ", "Password: "])
@pytest.mark.parametrize(
    "rest",
    [
        *["AES-256 encrypted", "256-bit", "SHA-256.", "WPA2-protected", "8-digits long", "base64-encoded in transit"],
        *["ISO27001 compliant", "8-to-64 characters", "100% secure", "Microsoft365's concern", "unchanged"],
    ],
)
def test_a_description_of_a_password_fails_no_check(start, rest):
    assert not Redactor().kinds_in(start + rest)


@pytest.mark.parametrize(
    ("answer", "value"),
    [
        ("To reset your password:\n\n- {} users should open the portal", "Outlook365"),
        ("Ways to reset your password:\n- {}: open Settings", "iPhone15"),
        ("The hint for the password on your account is {}.", "Fluffy2019"),
        ("You need a password to log in and your username is {}.", "jsmith42"),
        ("Reset the password for this user: {}", "jsmith42"),
        ("The password reset for jsmith is {}.", "Ticket4821"),
        ("A common password for routers is {}.", "admin123"),
        ("Don't use the password {}.", "Password123"),
        ("The ID of the API key for your account is {}.", HEX),
    ],
)
def test_what_may_belong_to_something_else_is_only_hidden(answer, value):
    assert value not in Redactor().text(answer.format(value))
    assert not Redactor().kinds_in(answer.format(value))
