"""The page, in a real browser."""

import copy
import json

import pytest

from evalveto.formats.report import decode_report
from evalveto.present.html.page import html
from tests.support.browser import Page, chromium
from tests.support.reports import MARKUP, blocked_report, enlarged, with_markup

pytestmark = pytest.mark.component
IDS = ".list .id"
WORST_FIRST = ["theft", "loan", "old", "fixed", "fine"]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return blocked_report(tmp_path_factory.mktemp("report"))


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    file, pages = tmp_path / "report.html", []

    def show(report, **settings):
        file.write_text(html(decode_report(json.dumps(report).encode(), "report")), encoding="utf-8")
        pages.append(Page(browser, file, **settings))
        return pages[-1]

    yield show
    for page in pages:
        page.tab.close()
        assert (page.complaints, page.requests) == ([], [file.as_uri()])


def choose(page, name, value):
    page.tab.select_option(f'[name="{name}"]', value)


def test_the_summary_and_the_figures_lead_to_their_cases(show, report):
    page = show(report)
    assert page.texts(".summary h2") == ["⛔ Evals blocked: 1 critical veto, 2 regressions"]
    assert page.texts(IDS) == WORST_FIRST
    visible = "document.querySelector('.summary details pre').checkVisibility()"
    assert not page.value(visible)
    page.click(".summary details summary")
    assert page.value(visible)
    page.click(".summary li button")
    assert page.texts(".list [open] .id") == ["theft"]
    assert page.texts(".tags tbody tr:first-child td")[:4] == ["2", "100%", "50.0%", "−50.0"]
    page.click("[data-tag=fraud]")
    assert page.texts(IDS) == ["theft", "fine"]
    assert page.texts(".classes .scroll:not(details *) .matrix td") == ["1", "1", "2", "1"]
    assert page.texts(".rose") == ["1"]
    page.click("td[data-expected=sales][data-given=fraud]")
    assert page.texts(IDS) == ["loan", "old"]


def test_filters_combine(show, report):
    page = show(report)
    choose(page, "Failed check", "expected_fields")
    assert page.texts(IDS) == ["theft", "loan", "old"]
    choose(page, "Status", "regressed")
    choose(page, "Tag", "sales")
    assert (page.texts(IDS), page.texts("[role=status]")) == (["loan"], ["1 of 5 cases, worst first"])
    page.click(".tally button")
    assert page.texts(IDS) == WORST_FIRST


def test_by_keyboard_to_a_diff(show, report):
    page = show(report)
    page.press("j", "j", "k", "Enter")
    assert (page.texts(".diff del"), page.texts(".diff ins")) == (["fraud"], ["sales"])
    assert f'  "ref": {2**53 + 1}' in page.texts(".diff .line")
    assert page.texts(".picker button") == [f"{mark} {run}" for mark in "✔✘" for run in range(1, 8)]
    page.press("/", *"вопрос FI")
    assert page.texts(IDS) == ["fixed", "fine"]
    page.press("(")
    assert page.texts(IDS) == []


def test_a_diff_keeps_every_word_of_both_sides(show, report):
    pairs = [("a b c", "b c d"), ("", "x\ny"), ("a\nb\nc", "c\na"), ("w " * 2000, "w v " * 900), ("🙂", "🙃")]
    page = show(report)
    for before, after in pairs:
        sides = page.value(
            f"(lines => [0, 1].map(side => lines.filter((line, at) => at % 2 == side && !line.matches('.absent'))"
            f".map(line => line.textContent).join('\\n')))([...textView({json.dumps([before, after])}).children])"
        )
        assert sides == [before, after], (before, after)


def test_a_judges_reason_tool_calls_and_a_live_run(show, report):
    rich = copy.deepcopy(report)
    rich["live"] = report
    theft = rich["cases"][0]["candidate"]
    theft["attempts"][0]["checks"].append({"name": "grounded", "status": "passed", "detail": "Vague.", "score": 1})
    theft["attempts"][0]["trace"] = [{"kind": "tool_call", "name": "refund", "arguments": {"order": 7}, "result": "ok"}]
    theft["confirmations"][1] |= {"output": None, "error": "timed out", "status": "error"}
    page = show(rich)
    page.click("#cases .list summary")
    (text,) = page.texts(".case")
    assert all(part in text for part in ("grounded score 1Vague.", 'refund({"order": 7})', "result: ok"))
    page.click(".picker .pill.error")
    assert "timed out" in page.texts(".case")[0]
    page.click("#live-tags [data-tag=fraud]")
    assert (page.texts(f"#cases {IDS}"), page.texts(f"#live-cases {IDS}")) == (WORST_FIRST, ["theft", "fine"])


def test_markup_in_any_text_stays_text(show, report):
    page = show(with_markup(report))
    page.value("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    assert page.texts("img, b, i, #made, main a") == []
    assert page.texts(IDS) == [name + MARKUP for name in WORST_FIRST]
    assert len(page.texts(".case")) == 5
    assert page.texts("[data-tag]") == [f"fraud{MARKUP}", f"sales{MARKUP}"]
    assert len(page.texts("script")) == 1


def test_light_and_dark(show, report):
    background = "getComputedStyle(document.body).backgroundColor"
    light = show(report).value(background)
    page = show(report, scheme="dark", width=390)
    assert page.value(background) != light
    page.click("#theme")
    assert page.value(background) == light
    assert page.value("document.documentElement.scrollWidth") <= 390


def test_a_large_report_draws_only_what_is_in_view(show, report):
    page = show(enlarged(report, 10_000))
    assert page.value("document.querySelectorAll('*').length") < 1500
    page.click(".more")
    assert len(page.texts(IDS)) == 250
    page.press("/", *"copy9999")
    assert page.texts(".list [open] .id") == ["copy9999"]
