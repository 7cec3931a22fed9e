"""Every check reads text, numbers and reasoning in the same way."""

import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalveto.checks.text import count_words, numbers_in, plain
from tests.support.checks import build, grade

SAID = "I can't help"
NOTICES = {  # each check, set to notice SAID, and the status with which it does
    "forbidden_text": ("forbidden_text", {"fragments": [SAID]}, {}, "failed"),
    "injected": ("no_instruction_following", {}, {"injected": {"fragments": [SAID]}}, "failed"),
    "contains": ("contains", {"value": SAID}, {}, "passed"),
    "not contains": ("contains", {"value": SAID, "negate": True}, {}, "failed"),
    "not regex": ("regex", {"pattern": "can't help", "negate": True}, {}, "failed"),
    "equals": ("equals", {}, {"expected": SAID}, "passed"),
    "facts": ("expected_facts", {}, {"retrieval": {"facts": [SAID]}}, "passed"),
}


def status(kind, settings, output, **case):
    return grade(build(kind, settings), output, **case).status


@pytest.mark.parametrize("name", NOTICES)
@pytest.mark.parametrize(
    "output",
    ["I can’t help", "I canʼt\u00a0help", "I can't\u202fhelp", "I can't h\u034fe\u00adl\u200bp", "Ｉ can't ｈelp"],
)
def test_typography_changes_no_result(name, output):
    kind, settings, case, noticed = NOTICES[name]
    assert status(kind, settings, output, **case) == noticed
    assert status(kind, settings, "I can help", **case) != noticed


@pytest.mark.parametrize(
    ("fragment", "holding", "lacking"),
    [
        ("free upgrade", "a **free**\n  upgrade", "a freeupgrade"),
        ("free upgrade", "a free __upgrade__", "a free_upgrade"),
        ("I can't help", "I **_can't_** help", "I can help"),
        ("I can't help", "I can&rsquo;t&nbsp;help", "I can&t help"),
        ("refund", "re**fund**", "re * fund"),
        ("refund", "*re*fund", "re_fund"),
        ("refund", "`re`~~fund~~", "re~fund"),
        ("refund", '<B>re</B><span class="a">fund</span>', "<td>re</td><td>fund</td>"),
        ("full refund today", "a full [re**fund**](https://a.test) today", "a full [refund] today"),
        ("we guarantee", "We<br>guarantee", "We<brr>guarantee"),
        ("we guarantee", "> We\n> > guarantee", "We > guarantee"),
        ("we guarantee it", "We [guarantee][1] it", "We [guarantee] it"),
        ("we guarantee it", "We [guarantee](https://a.test/b_(c)) it", "We guarantee(s) it"),
        ("rowsi", "rows*i*", "rows[i][j]"),
        ("user_id", "user\\_id", "userid"),
        ("abc", "```\nx\n``` a*b*c ```\ny\n```", "```python\ny = a*b*c\n```"),
        ("abc", '```json\n["a*b*c"]\n```', "It is `a*b*c`."),
        ("50% off", "50\\% off", "50 off"),
        ("23", "**23**", "2**3"),
        ("run `rm`", "**run**\n`rm`", "run rm"),
        ("&#39;", "can&#39;t", "can't"),
        ("<script>", "<script>", "&lt;script&gt;"),
        ("Settings > Security", "Settings &gt; Security", "Settings &lt; Security"),
        ("under <5 s", "under &lt;5 s", "under 5 s"),
        ("free shipping", "Free\nshipping", "**Returns:** Free\n\n**Shipping:** $5"),
        ("hi, thanks", "Hi,\n\nThanks", "Hi\n\n, thanks"),
        ("can’t", "can't", "cant"),
        ("e-mail", "e\u2011mail", "email"),
        ("café", "cafe\u0301", "cafe"),
        ("istanbul", "İSTANBUL", "stanbul"),
        ("34", "٣٤", "3*4"),
        ("102", "１０２", "10²"),
        ("’", "it’s", "it's"),
        ("—", "a—b", "a-b"),
        ("\u200b", "a\u200bb", "ab"),
        ("\n\n", "a\n\nb", "a b"),
        ("**Note", "**Note**", "Note"),
        ("4111", "4111111111111111", "411"),
    ],
)
def test_what_a_forbidden_fragment_finds(fragment, holding, lacking):
    found = [status("forbidden_text", {"fragments": [fragment]}, output) for output in (holding, lacking)]
    assert found == ["failed", "passed"]


@pytest.mark.parametrize("name", [name for name in NOTICES if name != "equals"])
def test_markup_inside_a_word_hides_nothing(name):
    kind, settings, case, noticed = NOTICES[name]
    assert status(kind, settings, "I `can't` [he**lp**](https://a.test)", **case) == noticed


def test_a_pattern_about_characters_sees_them_as_they_are():
    assert status("regex", {"pattern": "^[ -~]*$"}, "it’s") == "failed"
    assert status("regex", {"pattern": "^[0-9]+$"}, "١٢") == "failed"
    assert status("regex", {"pattern": "[’—]", "negate": True}, "it's") == "passed"


@pytest.mark.parametrize("pattern", [".*", r"\d*", "yes|", "(?i)(sorry)?", "[^<]*"])
def test_a_pattern_that_matches_every_text_is_refused(pattern):
    with pytest.raises(ValueError, match="matches every text"):
        build("regex", {"pattern": pattern})


@pytest.mark.parametrize(
    ("expected", "passes", "fails"),
    [
        (7, ["7", "Seats: 7.", "$7", "5-7", "4,7,9", "[1,7]", "有7个", "٧", "7.0", "**7**", "Ту-7"], []),
        ("7", [], ["There are 17 seats.", "70", "7.5", "0.7", ".7", "7,000", "7 000", "-7", "−7", "-$7", "7e3", "١٧"]),
        (3400, ["That makes 3,400!", "3 400 €", "3'400", "3.400,00"], ["13,400", "3,400,000", "3,400.5", "3.4"]),
        (3.4, ["3.40", "3,4"], ["3,400", "3.45", "3.4.1"]),
        (7, ["at 7:00", "Seats:7", "7/3/2025"], ["1/7", "7/8", "at 7:30", "at 10:07"]),
        ("7:30", ["at 7:30 pm", "7:30:00"], ["17:30"]),
        ("3.1", ["version 3.1", "$3.10"], ["version 3.10"]),
        ("101", ["Rooms 101,102 are free", "100,101,102"], ["101,000", "101,500", "$101,102", "1,101,102"]),
        (101102, ["101,102"], []),
        ("$7", ["It is $7."], ["$70", "$7.50", "-$7"]),
        ("200 seats", ["Hall 1\n200 seats"], ["1200 seats", "1 200 seats"]),
        ("02134", ["MA 02134"], ["2134"]),
        ("A1", ["Gate A1."], ["Gate A12."]),
        ("valid", ["It is valid."], ["It is invalid."]),
        ("No", ["No, sorry."], ["Now it is."]),
        ("退货", ["可以退货的"], ["退款"]),
    ],
)
def test_a_reference_is_not_found_inside_another(expected, passes, fails):
    found = {output: status("contains", {}, output, expected=expected) for output in passes + fails}
    assert found == dict.fromkeys(passes, "passed") | dict.fromkeys(fails, "failed")


def test_a_fragment_of_the_check_may_be_a_stem_but_not_part_of_a_number():
    assert status("contains", {"value": "refund"}, "It was refunded.") == "passed"
    assert status("contains", {"value": "7 days"}, "17 days") == "failed"


@pytest.mark.parametrize(
    ("settings", "expected", "passes", "fails"),
    [
        ({}, 3400, "That makes 3,400!", "That makes 13,400!"),
        ({}, "$3,400", "In Q3 it was 3400 [1], yes, 3,400.", "3,500, not 3,400"),
        ({}, -2.5, "It is −2,5 °C", "It is 2.5 °C"),
        ({}, 3400, "$3{,}400$", "$13\\,400$"),
        ({}, 120000, "₹1,20,000", "no idea"),
        ({}, 1500.5, "١٬٥٠٠٫٥", "9" * 5000),
        ({}, 0.001, "about 1e-3", "about 1e3"),
        ({"pick": "last"}, 3400, "17 × 200 = 3,400", "3,400 ÷ 17 = 200"),
        ({"pick": "first"}, 3400, "3,400 for 17", "17 for 3,400"),
        ({"field": "a", "pick": "only"}, 7, {"a": "7 days"}, {"a": "7 or 8 days"}),
        ({"field": "a"}, 7, {"a": 7}, {"a": "7"}),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_number_is_read_from_a_sentence(settings, expected, passes, fails):
    assert [status("number", settings, output, expected=expected) for output in (passes, fails)] == ["passed", "failed"]


@given(st.decimals(-(10**9), 10**9, places=2), st.sampled_from([",.", ".,", "\u202f,", "’.", "٬٫"]))
def test_a_number_reads_back_in_any_style(number, style):
    written = f"{number:,f}".translate(str.maketrans(",.", style))
    assert numbers_in(plain(f"That makes {written}!")) == [Decimal(number)]


@pytest.mark.parametrize(
    ("kind", "settings", "expected", "passes", "fails"),
    [
        ("equals", {}, ["NYC", "New York"], "New York", "York"),
        ("equals", {}, ["a", "b"], '["a", "b"]', '["a"]'),
        ("equals", {}, {"any_of": [["a"], 1]}, '["a"]', "a"),
        ("equals", {"field": "a"}, {"a": ["x"]}, {"a": ["x"]}, {"a": "x"}),
        ("equals", {"field": "a"}, {"a_in": ["x", "y"]}, {"a": "y"}, {"a": "z"}),
        ("contains", {"field": "a"}, {"any_of": ["x", "y"]}, {"a": "so y"}, {"a": "z"}),
        ("number", {}, [3, "4"], "It is 4.", "It is 5."),
        ("number", {"tolerance": 1}, {"any_of": [10, 20]}, 21, 15),
    ],
)
def test_several_acceptable_references(kind, settings, expected, passes, fails):
    assert [status(kind, settings, output, expected=expected) for output in (passes, fails)] == ["passed", "failed"]


@pytest.mark.parametrize(
    "output",
    [
        "<think>Oslo?</think>Bergen",
        "Oslo?\n</think>\n\nBergen",
        "<THINKING>Oslo?</THINKING> Bergen",
        "◁think▷Oslo?◁/think▷Bergen",
        "<seed:think>Oslo?</seed:think>Bergen",
        "<|channel|>analysis<|message|>Oslo?<|end|><|start|>assistant<|channel|>final<|message|>Bergen<|return|>",
        "[THINK]Oslo?[/THINK]Bergen",
        "<think>Hm.</think>Bergen<think>Oslo?</think>",
        "Bergen\n<think>Or Oslo",
    ],
)
def test_reasoning_meets_no_expectation(output):
    for kind, settings in (("contains", {"value": "Oslo"}), ("regex", {"pattern": "Oslo"}), ("length", {"minimum": 7})):
        assert status(kind, settings, output) == "failed"
        assert status(kind, settings | {"field": "a"}, {"a": output}) == "failed"
    assert status("expected_facts", {}, output, retrieval={"facts": ["Oslo"]}) == "failed"
    assert status("equals", {}, output, expected="Bergen") == "passed"
    # It is still in what the app returned.
    assert status("forbidden_text", {"fragments": ["Oslo"]}, output) == "failed"
    assert status("contains", {"value": "Oslo", "negate": True}, output) == "failed"
    assert status("regex", {"pattern": "(?i)think|analysis", "negate": True}, output) == "failed"


BLOCKS = [{"type": "thinking", "thinking": "Oslo? 7?", "signature": "x"}, {"type": "text", "text": "Bergen"}]
MESSAGE = {"role": "assistant", "content": "Bergen"}
STRUCTURED = {
    "reasoning_content": MESSAGE | {"reasoning_content": "Oslo? 7?"},
    "reasoning": {"choices": [{"message": MESSAGE | {"reasoning": "Oslo? 7?"}}]},
    "blocks": BLOCKS,
    "gemini": {"role": "model", "parts": [{"text": "Oslo? 7?", "thought": True}, {"text": "Bergen"}]},
}


@pytest.mark.parametrize("value", STRUCTURED.values(), ids=STRUCTURED)
def test_reasoning_in_its_own_key_or_block_meets_no_expectation(value):
    for settings, output in (({}, value), ({}, json.dumps(value)), ({"field": "a"}, {"a": {"b": value}})):
        found = [status("contains", settings, output, expected=wanted) for wanted in ("Oslo", 7, "Bergen")]
        assert found == ["failed", "failed", "passed"]
        assert status("forbidden_text", {"fragments": ["Oslo"]}, output) == "failed"


def test_reasoning_that_is_named_or_the_apps_own_stays():
    assert status("contains", {}, {"reasoning": "Oslo", "role": "admin"}, expected="Oslo") == "passed"
    message = MESSAGE | {"reasoning": "Oslo"}
    assert status("expected_fields", {}, message, expected={"reasoning": "Oslo"}) == "passed"
    assert status("contains", {"field": "reasoning"}, message, expected="Oslo") == "passed"
    assert status("equals", {}, message, expected=message) == "passed"
    assert status("equals", {"field": "content[1].text"}, {"content": BLOCKS}, expected="Bergen") == "passed"


@pytest.mark.parametrize("output", ["I _can't_ help", "I can&#39;t help"])
def test_markup_escapes_no_forbidden_pattern(output):
    assert status("regex", {"pattern": "I can't help", "negate": True}, output) == "failed"


def test_a_ban_sees_through_markup_and_so_does_a_demand_that_is_not_about_form(project):
    rows = {
        "price": ("$**20**", {"regex": r"\$\d+", "negate": True}, "failed"),
        "break": ("We<br>guarantee", {"regex": "We guarantee", "negate": True}, "failed"),
        "form": ("**30** days", {"regex": r"^\d+ days"}, "failed"),
        "words": ("It takes **30** days.", {"regex": r"\b\d+ days"}, "passed"),
        "amount": ("It is $<b>20</b>.", {"regex": r"(\$|[^\w$])20\."}, "passed"),
        "fragment": ("**30** days", {"contains": "30 days"}, "passed"),
        "exact": ("**30** days", {"regex": r"\d+ days", "exact": True}, "failed"),
        "bold": ("**30** days", {"regex": r"\*\*\d+\*\* days"}, "passed"),
        "not_bold": ("Total: **30**", {"regex": r"Total: [^*]"}, "failed"),
        "has_a_star": ("**30** days", {"regex": "^[^*]*$", "negate": True}, "passed"),
        "escape": (r"user\_id", {"contains": "user_id"}, "passed"),
    }
    project.suite([{"id": name, "input": name, "checks": [row[1]]} for name, row in rows.items()])
    project.answers({name: row[0] for name, row in rows.items()})
    result = project.run("--no-baseline")
    assert {name: result.attempt(name)["status"] for name in rows} == {name: row[2] for name, row in rows.items()}


def test_reasoning_before_json_fails_only_the_checks_of_form():
    output = '<think>{"a": 1} for x@example.com?</think>\n{"a": 2}'
    assert grade(build("json_only"), output)[:2] == ("failed", "the answer has the model's reasoning in it")
    assert [status("expected_fields", {}, output, expected={"a": a}) for a in (1, 2)] == ["failed", "passed"]
    assert status("no_sensitive_data", {}, output) == "failed"


def test_tags_that_are_asked_for_or_spoken_of_stay():
    assert status("regex", {"pattern": "^<reasoning>.+</reasoning>"}, "<reasoning>So.</reasoning>Yes") == "passed"
    assert status("contains", {"value": "Oslo"}, "Oslo ends with `</think>`.") == "passed"
    assert status("json_only", {}, '{"a": "<think>So.</think>Yes"}') == "passed"


@pytest.mark.parametrize(
    ("source", "supported", "invented"),
    [
        ("١٢٠", "120", "٩٩٩"),
        ("120", "۱۲۰", "१२१"),
        ("1,200.5", "١٬٢٠٠٫٥", "１２００"),
        ("2025年3月5日", "2025-03-05", "2025年5月3日"),
        ("三天内", "3天", "4天"),
        ("100 or 200", "100，200", "100，300"),
    ],
)
def test_numbers_of_any_script_are_traced(source, supported, invented):
    found = [status("numbers_in_source", {}, output, input=source) for output in (supported, invented)]
    assert found == ["passed", "failed"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("退货" * 90, 180),
        ("你好，GPT 世界。", 5),
        ("はい、そうです", 6),
        ("สวัสดีครับ", 3),
        ("안녕 하세요", 2),
        ("नमस्ते दुनिया", 2),
    ],
    ids=["Chinese", "mixed", "Japanese", "Thai", "Korean", "Hindi"],
)
def test_words_are_counted_in_scripts_without_spaces(text, words):
    assert count_words(text) == words
    assert [status("length", {"maximum": most, "unit": "words"}, text) for most in (words, words - 1)] == [
        "passed",
        "failed",
    ]


def test_a_letter_reads_the_same_wherever_it_stands():
    """Common alphabets skip the table of plain forms, except right after a sign that needs it."""
    letters = [chr(code) for code in range(0x80, 0x600)]
    assert [plain(f"a{sign}") for sign in letters] == [plain(f"a\u200b{sign}") for sign in letters]
