"""The figures in docs/evidence.md: python -m tests.benchmarks.redaction"""

import os
import time
from pathlib import Path

import phonenumbers

from evalveto.formats.config import Redaction
from evalveto.redact.redactor import Redactor
from tests.support.redaction import banking_texts, removed_spans

SIZE = 1_000_000
KEY_LINE = "-----BEGIN " + "PRIVATE KEY-----\n"
REPEATED = [
    *["The order has shipped and should arrive soon. ", "1", "1 ", "1.", "1-", "4111 ", "+1 ", "(0", "@", "a@", "."],
    *["a.", "a@a.", " ", "\\", "\\n", "%41", "a:", "1::", "://a:@", "://a:", "eyJ", "eyJaaaaaaaaa-", "sk-", "sk-a-"],
    *["token=", "token: a ", 'token="', "cookie: a=b ", "Bearer ", "bearer a.", "DE00 ", "[EMAIL_1]", "\x02", "'a':"],
    *["ab", KEY_LINE, KEY_LINE.replace("BEGIN", "END"), "call 1234567 x ", 'token="a ', "token=(", "token=[a"],
    *["8Q~", "JQQJ", "+ASt", "://a/simple", "1234567 mobile ", "Zq8Xv3Lmt5Rw"],
    *["[", "{", '{"a":', '["', "['[\"", '["a",', '{"a"} ', 'x["a"] = {b};\n', '["\\'],
    *[
        "|token",
        "|token|a1\n",
        "token:\n",
        "token:\n - a1\n",
        "tokens: a, ",
        "- ",
        "token \n\n",
        "token:\n" + " " * 999,
    ],
    *["token: >", "token: **", "token: [", "|token|<b>", "|token|a1,", "token_", "`token` - "],
    *[
        "token,a\n",
        "a,b\ntoken,a,b\n",
        "token,\n:a,",
        'token,a\n"',
        "token,a\n>a ",
        "<td>token",
        "<td ",
        "<tr><td>token<b ",
    ],
    *["a1 is the token ", "token: |\n", "token: |\n a\n", "token: | ", "token: !a ", "token: |\n\n", "ghs_1_"],
    *[
        "token **a ",
        "token _a",
        "token *a*a",
        "<b>token",
        "token<p>",
        "token<a ",
        "token &amp;",
        "token: a[",
        "token((",
    ],
    *["password for a ", "password is ", "password = a or ", "password: a = '", "password Aa1", 'token<a value="" '],
    *["password to to ", "password for a.a.a.a ", "set password for a to Aaaaa1 ", "the password for a is Aaaaa1 b "],
    *[
        "password: A1-",
        "password is Aaaaa1 b ",
        "password for " + "a " * 20,
        "use password Aaaaa1 ",
        "credentials: a / ",
    ],
    *["curl -u a:", "mysql -paaaaa1 ", "echo aaaaaa | -", "login: a / ", "auth=('", "password=a1", "ssh a@a.bc:"],
]
DISTINCT = ["u{}@example.com ", "+7916{:07} ", "4{:015} ", "DE{:020} ", "10.0.0.1{} "]


def seconds(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def redactor():
    return Redactor(Redaction(fields=["name"]), {"API_KEY": "ab" * 20, "ACME": "Zq8Xv3Lmt5Rw9Yb2Kd7Hs4Np"})


def growth():
    """Ten times the input: linear work takes ten times as long, quadratic work a hundred."""
    texts = {repr(unit): lambda size, unit=unit: unit * (size // len(unit)) for unit in REPEATED}
    texts |= {
        f"distinct {unit!r}": lambda size, unit=unit: "".join(map(unit.format, range(size // len(unit.format(0)))))
        for unit in DISTINCT
    }
    for name, make in texts.items():
        redactor().value(make(1000))
        small, large = (seconds(redactor().value, make(size)) for size in (SIZE // 10, SIZE))
        print(f"{name:54} {large:5.2f} s for 1 MB, {large / small:4.1f} times 100 kB", flush=True)
    rows = [{"name": f"Customer {n}", "note": f"Hello, Customer {n}"} for n in range(SIZE // 60)]
    small, large = (seconds(redactor().value, part) for part in (rows[: len(rows) // 10], rows))
    print(f"{'JSON with a hidden field in each row':54} {large:5.2f} s for 1 MB, {large / small:4.1f} times 100 kB")


def example_phones():
    """Numbers that the rules were not written from: libphonenumber's mobile example for each region."""
    kind, formats = phonenumbers.PhoneNumberType.MOBILE, phonenumbers.PhoneNumberFormat
    examples = [phonenumbers.example_number_for_type(region, kind) for region in phonenumbers.SUPPORTED_REGIONS]
    for name, style, before in [
        ("international", formats.INTERNATIONAL, ""),
        ("national, labelled", formats.NATIONAL, "Phone: "),
        ("national, alone", formats.NATIONAL, ""),
    ]:
        texts = [Redactor().text(before + phonenumbers.format_number(number, style)) for number in examples if number]
        print(f"{name:20} {texts.count(before + '[PHONE_1]')} of {len(texts)}")


def public_sets(folder):
    for kind, (removed, total) in sorted(removed_spans(folder / "presidio-synth").items()):
        print(f"{kind:20} {removed} of {total}")
    texts, plain = banking_texts(folder / "banking77"), Redactor()
    print(f"Banking77: {sum(plain.text(text) != text for text in texts)} of {len(texts)} changed")
    print(f"{seconds(lambda: [plain.text(text) for text in texts]) / len(texts) * 1e6:.1f} µs a text")


if __name__ == "__main__":
    print(f"first Redactor: {seconds(Redactor, None, os.environ) * 1000:.1f} ms for {len(os.environ)} variables")
    if data := os.environ.get("EVALVETO_TEST_DATA"):
        public_sets(Path(data))
    example_phones()
    growth()
