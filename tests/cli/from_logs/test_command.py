import random
import re
from itertools import product

import pytest

from tests.support.logs import as_lines, banking77, drafts_in, topics_found, xquad
from tests.support.project import public_data

KEY = "sk-" + "proj-" + "Zq8v3Lw1Xr7Tn4Bk9Hd2Fs6Gm0Jc5Ya1Ue8Pi3Ro"
PARCEL, REFUND = "Where is my parcel?", "I want a refund for the kettle"


def prepare(project, inputs, rows, **sections):
    project.answers({})
    cases = [one if isinstance(one, dict) and "turns" in one else {"input": one} for one in inputs]
    project.suite(cases, **{"suite": {"default_checks": ["no_sensitive_data"]}} | sections)
    project.write("log.jsonl", as_lines(rows))


def draft(project, *arguments):
    result = project.cli("from-logs", "log.jsonl", "--output", "drafts.jsonl", *arguments)
    assert result.code == 0, result.text
    return result, drafts_in(project)


def test_thirty_drafts_find_ten_of_fifteen_missing_intents(project):
    labelled = banking77(public_data("banking77"))
    assert topics_found(project, labelled, 200, taken_out=15, cases_each=10, count=30)[0] >= 10


def test_russian_articles_that_no_case_is_from(project):
    labelled = xquad(public_data("xquad") / "xquad.ru.json")
    assert topics_found(project, labelled, 200, taken_out=6, cases_each=10, count=12)[0] >= 4


@pytest.mark.parametrize(
    ("openings", "topics", "endings"),
    [
        pytest.param(
            ["请问", "你好", "我想知道", ""],
            ["快递到哪里了", "怎么申请退款", "登录密码忘记了", "发票抬头写错了"],
            ["", "谢谢", "很着急", "怎么办"],
            id="Chinese",
        ),
        pytest.param(
            ["สวัสดี", "ขอถาม", "ช่วยด้วย", ""],
            ["พัสดุของฉันอยู่ที่ไหน", "ต้องการขอคืนเงินค่าสินค้า", "ลืมรหัสผ่านเข้าระบบไม่ได้", "ใบกำกับภาษีพิมพ์ชื่อผิด"],
            ["", "ครับ", "ค่ะ", "ด่วน"],
            id="Thai",
        ),
    ],
)
def test_scripts_without_spaces(project, openings, topics, endings):
    rows = [{"input": "".join(parts)} for parts in product(openings, topics, endings)]
    prepare(project, [openings[0] + topic for topic in topics[:2]], rows)
    _, drafts = draft(project, "--count", "2")
    assert {topic for topic in topics for one in drafts if topic in one["input"]} == set(topics[2:])


def test_the_summary_takes_no_word_from_the_log_however_often_it_stands_there(project):
    chance = random.Random(1)
    fillers = ["today", "indeed", "sadly", "somehow", "truly", "maybe", "quickly", "tonight"]
    said = ["zbigniew Kowalczyk wants his locker opened with swordfish, Anna said", "Где мой заказ, Пётр", PARCEL]
    rows = [{"input": " ".join([text, *chance.sample(fillers, 2)])} for text in said for _ in range(40)]
    prepare(project, [PARCEL, "Is the locker by the station free in summer, Anna?"], rows)
    result = project.cli("from-logs", "log.jsonl")
    assert result.code == 0
    words = result.stdout.split()
    assert "120 requests in log.jsonl, against 2 cases." in result.stdout
    assert "Cyrillic 33.3% 0.0% no case" in " ".join(words)
    assert "locker" in words
    for word in ("zbigniew", "kowalczyk", "swordfish", "anna", "пётр", "заказ", *fillers):
        assert word not in result.text.lower()


def test_drafts_are_redacted_distinct_and_cannot_pass_until_they_have_checks(project):
    rows = [
        {"input": f"Refund order {n} to u{n}@example.org, says Ida Quill{'!' * n}", "customer": "Ida Quill"}
        for n in range(9)
    ]
    rows += [{"input": f"Why does {KEY} fail to log in"}, {"input": PARCEL.upper()}]
    prepare(project, [PARCEL], rows, redaction={"fields": ["customer"]})
    result, drafts = draft(project)
    assert [one["input"] for one in drafts] == [
        "Refund order 0 to [EMAIL_1], says [CUSTOMER_2]",
        "Why does [API_KEY_3] fail to log in",
    ]
    assert "Wrote 2 drafts to drafts.jsonl; every other request" in result.stdout

    listed = {"case_files": ["cases.jsonl", "../drafts.jsonl"], "default_checks": ["no_sensitive_data"]}
    prepare(project, [PARCEL], rows, suite=listed)
    refused = project.cli("run", "--no-baseline")
    assert (refused.code, refused.stderr.count("it is still a draft")) == (2, 2), refused.text
    project.write("drafts.jsonl", as_lines(one | {"checks": [{"contains": "sorry"}]} for one in drafts))
    assert project.cli("validate").code == 0


def test_a_selected_field_is_hidden_in_any_letter_case(project):
    asked = {
        "Zelda Quux": "zelda quux needs a dentist",
        "jörg weiß": "JÖRG WEISS lost his keys",
        "İpek Işık": "Oven on fire at İPEK IŞIK",
        "Οδυσσέας": "ΟΔΥΣΣΈΑΣ sails home",
        "Al": "al wants always all salad",
    }
    rows = [{"input": text, "name": name} for name, text in asked.items()]
    prepare(project, [PARCEL], rows, redaction={"fields": ["name"]})
    assert {re.sub(r"\[NAME_\d\]", "X", one["input"]) for one in draft(project)[1]} == {
        "X needs a dentist",
        "X lost his keys",
        "Oven on fire at X",
        "X sails home",
        "X wants always all salad",
    }


def test_requests_inside_a_long_prompt_are_told_apart(project):
    chance = random.Random(2)
    before, after, *asked = (
        " ".join("".join(chance.choices("abcdefghijklmnop", k=6)) for _ in range(words))
        for words in (150, 150, *[5] * 20)
    )
    prepare(project, [PARCEL], [{"input": f"{before} {text} {after}"} for text in asked * 2])
    assert len(draft(project, "--count", "40")[1]) == len(asked)


def test_no_file_is_replaced(project):
    prepare(project, [PARCEL], [{"input": REFUND}])
    (project.path / "link.jsonl").symlink_to("elsewhere.jsonl")
    before = (project.path / "evals/cases.jsonl").read_bytes()
    for name in ("evals/cases.jsonl", "link.jsonl"):
        result = project.cli("from-logs", "log.jsonl", "--output", name)
        assert (result.code, "never replace" in result.stderr) == (2, True)
    assert (project.path / "evals/cases.jsonl").read_bytes() == before
    assert not (project.path / "elsewhere.jsonl").exists()


def test_a_closed_case_is_neither_named_nor_drafted_again(project):
    files = ["cases.jsonl", {"path": "closed.jsonl", "closed": True}]
    rows = [{"input": f"{REFUND} {word}"} for word in ("now", "so", "ok") * 3] + [{"input": "Cancel everything"}]
    prepare(project, [PARCEL], rows, suite={"case_files": files, "default_checks": ["json_only"]})
    project.write("evals/closed.jsonl", as_lines([{"id": "hidden", "input": REFUND}]))
    result, drafts = draft(project)
    assert [one["input"] for one in drafts] == ["Cancel everything"]
    assert not any(word in result.text for word in ("hidden", "kettle"))


SYSTEM = {"role": "system", "content": "Be kind."}
CHAT = [SYSTEM, {"role": "user", "content": REFUND}, {"role": "assistant", "content": "Why?"}]
CHAT += [{"role": "user", "content": "It leaks"}]
SHAPES = {
    "text from an object": (PARCEL, {"input": {"question": REFUND, "user": "u1"}}, {"input": REFUND}),
    "text from a chat": (PARCEL, {"messages": CHAT}, {"input": REFUND}),
    "an object from text": (
        {"question": PARCEL, "locale": "en", "age": 1},
        {"input": REFUND, "age": "7", "user": "u1"},
        {"input": {"question": REFUND, "locale": "en", "age": 7}},
    ),
    "an object from an object": (
        {"ticket": {"words": PARCEL}, "locale": "en"},
        {"input": {"ticket": {"words": REFUND}, "locale": "de", "user": "u1"}},
        {"input": {"ticket": {"words": REFUND}, "locale": "de"}},
    ),
    "messages from text": ([SYSTEM, {"role": "user", "content": PARCEL}], {"input": REFUND}, {"input": CHAT[:2]}),
    "a graph's state from a chat": (
        {"messages": [{"role": "user", "content": PARCEL}]},
        {"messages": CHAT},
        {"input": {"messages": CHAT[1:2]}},
    ),
    "turns from a chat": (
        {"turns": [{"input": PARCEL}, {"input": "Thanks"}]},
        {"messages": CHAT},
        {"turns": [{"input": REFUND}, {"input": "It leaks"}]},
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_draft_has_the_suites_input_shape(project, name):
    usual, row, wanted = SHAPES[name]
    prepare(project, [usual], [row])
    _, (made,) = draft(project)
    assert {key: made[key] for key in ("input", "turns") if key in made} == wanted
    assert ("lacks `locale`" in made["note"]) == (name == "an object from text")


def test_under_what_init_writes(project):
    project.write("app.py", "def answer(question):\n    return 'Ask again later.'\n")
    project.commit()
    started = project.cli("init", "--app", "app:answer")
    assert started.code == 0, started.text
    project.write("log.csv", f"text,thumb\n{REFUND},down\n{PARCEL},up\ntoo,many,cells\n")
    arguments = ("--input", "text", "--where", "thumb=down", "--output", "drafts.jsonl")
    result = project.cli("from-logs", "log.csv", *arguments)
    assert "--where left out 1 row. 1 line could not be read." in result.stdout
    assert "log.csv: 1 line left out (4)" in result.stderr
    assert [(one["input"], one["checks"]) for one in drafts_in(project)] == [(REFUND, ["TODO"])]
