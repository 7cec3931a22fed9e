"""The page, in a real browser."""

import copy
import json
import random
import re

import pytest

from evalveto.cli.show import report_or_artifact
from tests.released.keep import KEPT
from tests.support import pages
from tests.support.reports import MARKUP, enlarged, with_markup

pytestmark = [pytest.mark.component, pytest.mark.slow]
IDS, OPEN = ".list .id", ".list [open] .id"
WORST_FIRST = ["theft", "loan", "old", "fixed", "fine"]


def test_the_summary_and_the_figures_lead_to_their_cases(show, report):
    page = show(report)
    assert page.texts(".summary h2") == ["⛔ Evals blocked: 1 critical veto, 2 regressions, 1 case fixed"]
    assert page.texts(IDS) == WORST_FIRST
    visible = "document.querySelector('.summary details pre').checkVisibility()"
    assert not page.value(visible)
    page.click(".summary details summary")
    assert page.value(visible)
    page.click(".summary li a")
    assert page.texts(OPEN) == ["theft"]
    assert page.texts(".tags tbody tr:first-child td")[:4] == ["2", "100%", "50.0%", "−50.0"]
    page.click(".tags a[href$=fraud]")
    assert page.texts(IDS) == ["theft", "fine"]
    assert page.texts(".classes .scroll:not(details *) .matrix td") == ["1", "1", "2", "1"]
    assert page.texts(".rose") == ["1"]
    page.click(".matrix a[href$='expected=sales&given=fraud']")
    assert page.texts(IDS) == ["loan", "old"]


def test_filters_combine(show, report):
    page = show(report)
    page.choose("check", "expected_fields")
    assert page.texts(IDS) == ["theft", "loan", "old"]
    page.choose("status", "regressed")
    page.choose("tag", "sales")
    assert (page.texts(IDS), page.texts("[role=status]")) == (["loan"], ["1 of 5 cases, worst first"])
    page.click(".tally button:not([hidden])")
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
    page.click("#live-tags a[href$=fraud]")
    assert (page.texts(f"#cases {IDS}"), page.texts(f"#live-cases {IDS}")) == (WORST_FIRST, ["theft", "fine"])


def test_markup_in_any_text_stays_text(show, report):
    page = show(with_markup(report))
    page.each("summary", "element.click()")
    assert page.texts("img, b, i, #made, a:not([href^='#'])") == []
    assert page.texts(IDS) == [name + MARKUP for name in WORST_FIRST]
    assert len(page.texts(".case")) == 5
    assert page.texts(".tags a") == [f"fraud{MARKUP}", f"sales{MARKUP}"]
    assert len(page.texts("script")) == 1
    assert page.texts(".summary a")[0] == "theft" + MARKUP
    page.click(".summary a")
    assert page.texts(OPEN) == ["theft" + MARKUP]


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)  # Firefox can't be told a tab's scheme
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
    assert page.texts(OPEN) == ["copy9999"]


def in_view(selector):
    """Whether the element is what a click on its place would reach, so nothing covers or clips it."""
    return (
        f"(element => {{ const box = element.getClientRects()[0];"
        f"return element.contains(document.elementFromPoint(box.left + 2, box.top + box.height / 2)) }})"
        f"(document.querySelector({selector!r}))"
    )


def test_each_view_has_an_address_to_go_back_to_to_reload_and_to_send(show, report):
    page = show(report)

    def view():
        controls = page.each(".filters [name]", "element.value")
        return controls, page.texts(IDS), page.texts(OPEN), page.texts("[open] .pill[aria-pressed=true]")

    steps = [
        lambda: page.click(".summary a"),
        lambda: page.choose("status", "failed"),
        lambda: page.press("/", *"fraud"),
        lambda: page.click(".matrix a[href$='expected=sales&given=fraud']"),
        lambda: (page.click(".list summary"), page.click(".picker button[title^='Candidate, confirmation 3']")),
    ]
    seen = [("", view())]
    for step in steps:
        step()
        seen.append((page.address, view()))
    assert [address for address, _ in seen[1:4]] == ["#case=theft", "#status=failed", "#status=failed&search=fraud"]
    address, last = seen.pop()
    assert last[1:] == (["loan", "old"], ["loan"], ["✔ 1", "✘ 3"])
    page.reload()
    assert (view(), page.value(in_view(OPEN))) == (last, True)
    for earlier in reversed(seen):
        page.back()
        assert (page.address, view()) == earlier
    page = show(report, address)
    assert (view(), page.value(in_view(OPEN))) == (last, True)


def test_an_address_reaches_a_case_far_down_and_names_one_that_is_missing(show, report):
    page = show(enlarged(report, 300), "#case=gone&case=copy299")
    assert (page.texts(OPEN), page.value(in_view(OPEN))) == (["copy299"], True)
    assert page.texts("[role=status]") == ["305 cases, worst first. There is no case gone here"]


def test_a_search_finds_a_case_whatever_was_opened_before(show, report):
    page = show(report)
    page.click(".summary a")
    page.press("/", *"loan")
    assert page.texts(OPEN) == ["loan"]
    page.click(".matrix a[href$='expected=sales&given=fraud']")
    page.press("/", *"theft")
    assert page.texts(".tally button:not([hidden])") == ["1 more outside the filters", "Clear filters"]
    page.click(".tally button")
    assert page.texts(OPEN) == ["theft"]
    page.press("/", *" 9007199254740993")  # only in its answers
    assert page.texts(OPEN) == ["theft"]


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    return pages.texts_report(tmp_path_factory.mktemp("texts"))


def test_only_the_change_is_marked_and_it_is_in_view(show, texts):
    marked = {
        "words": ([], ["three more words"]),
        "line": ([], ["on top"]),
        "far": ([], ["at the end"]),
        "json": (["false"], ["true"]),
        "fenced": ([], ["```json", "```"]),
        "wrapped": ([], ["late"]),
        "arabic": (["أمس"], ["اليوم"]),
    }
    page = show(texts)
    for name, expected in marked.items():
        page.value(f"location.hash = 'case={name}'")
        assert (name, page.texts("[open] del"), page.texts("[open] ins")) == (name, *expected)
        assert page.value(in_view("[open] ins")), name
    page.value("location.hash = 'case=chinese'")
    assert [len(text) <= 2 for text in page.texts("[open] del, [open] ins")] == [True, True]
    page.value("location.hash = 'case=indented'")
    assert (page.texts("[open] del, [open] ins"), page.texts("[open] h4 span")) == ([], [" · only the layout differs"])
    page.value("location.hash = 'case=line'")
    page.click("[open] .fold")
    assert len(page.texts("[open] .diff .line")) == 2 * 1100 + 1


def test_an_unfolded_diff_keeps_every_character_of_both_sides(show, report):
    chance = random.Random(1)
    pieces = ["a", "b", "long " * 90, " ", "\n", "\n\n", "\n  ", "🙂", "字", ",", "x\n" * 20]
    pairs = [["".join(chance.choices(pieces, k=chance.randrange(12))) for _ in "ab"] for _ in range(150)]
    shown = show(report).value(
        f"""{json.dumps(pairs)}.map(diffView).map(view => {{
            view.querySelector('.fold')?.click();
            const side = at => [...view.querySelectorAll(`.cell:nth-of-type(${{at}}) .line`)];
            return ['odd', 'even'].map(at => side(at).map(line => line.textContent).join('\\n'));
        }})"""
    )
    assert shown == pairs


def test_right_to_left_text_keeps_its_order_around_a_latin_word(show, texts):
    page = show(texts, "#case=arabic&case=arabic-json&case=brand-first")
    page.click(".summary li summary")
    places = page.value(
        """(() => {
            const walker = document.createTreeWalker(document.querySelector('main'), NodeFilter.SHOW_TEXT);
            const found = [];
            for (let node; (node = walker.nextNode()); ) {
                const left = word => {
                    const range = new Range(), at = node.data.indexOf(word);
                    range.setStart(node, at), range.setEnd(node, at + word.length);
                    return range.getBoundingClientRect().left;
                };
                const words = ['اشتريت ', 'iPhone', ' من', ' هو'].filter(word => node.data.includes(word));
                if (words.length > 1 && node.parentElement.checkVisibility()) found.push(words.map(left));
            }
            return found;
        })()"""
    )
    assert len(places) == 11  # the summary's three, the row's and the check's, and both sides of three answers
    assert [lefts for lefts in places if lefts != sorted(lefts, reverse=True)] == []


@pytest.mark.parametrize("width", [1360, 390])
def test_no_id_and_no_number_is_cut_off(show, texts, width):
    page = show(texts, width=width)
    page.each(".summary summary", "element.click()")
    assert "−23.1" in page.texts(".tags .number")
    assert page.each(IDS, "element.scrollWidth > element.clientWidth") == [False] * len(pages.TEXTS)
    cut = "element.getBoundingClientRect().right > element.closest('section').getBoundingClientRect().right - 8"
    assert not any(page.each(f".number, {IDS}", cut))
    assert page.value("document.documentElement.scrollWidth") <= width


@pytest.fixture(scope="module")
def counts(tmp_path_factory):
    return pages.counts_report(tmp_path_factory.mktemp("counts"))


def test_counts_agree_or_say_why_not(show, counts):
    page = show(counts)
    assert "10 cases: 6 passed, 4 failed" in page.texts(".summary p")[0]
    assert page.texts("[role=status]") == ["12 cases (10 that count, 1 in quarantine, 1 known to fail), worst first"]
    options = page.texts("option")
    assert {"passed (6)", "failed (4)", "quarantined (1)", "known failure (1)", "levels (10 + 2 excused)"} <= {*options}
    cell = ".matrix a[href$='expected=2&given=3']"
    assert page.texts(cell) == ["2"]
    page.click(cell)
    assert page.texts(IDS) == ["1", "4", "5", "6"]
    assert page.texts("[role=status]")[0].endswith("A case counts by its share of attempts, so they add up to 2")


def test_only_ids_are_links_and_the_keyboard_reaches_every_cell(show, counts):
    page = show(counts)
    assert {"2", "3"} <= {text.strip('"') for text in page.texts(".summary :not(a) > code")}
    assert {*page.texts(".summary a")} == {"1", "4", "5", "6", "11", "12"}
    page.press("/", "1")
    assert page.texts(IDS)[0] == "1"
    page.value("document.querySelector('.classes a').focus()")
    page.press("Tab", "Tab")
    assert page.value("document.activeElement.ariaLabel") == "2 → 3: 2 of 9 (baseline 0)"
    page.press("Enter", "Enter")
    assert (page.texts(IDS), page.texts(OPEN)) == (["1", "4", "5", "6"], ["1"])


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    return pages.agent_reports(tmp_path_factory.mktemp("agent"))


def test_contents_that_are_not_kept_are_never_taken_for_the_same(show, agent):
    fresh, cached = agent
    page = show(fresh, "#case=same&case=amount")
    same = "Answer · the same on both sides; not kept"
    assert [text for text in page.texts("[open] h4") if "·" in text] == [
        *(same, "Steps · the same on both sides"),
        *(same, "Steps · differs; not kept"),
    ]
    assert page.texts(".entry:has(.differs) .line") == ["refund", "refund"]
    page = show(cached, "#case=amount")
    assert page.texts("[open] h4 span") == [" · not kept, and may differ", " · alike as far as it is kept"]


def test_steps_have_the_numbers_that_checks_cite(show, agent):
    page = show(agent[0], "#case=slips")
    assert 'step 3 calls "delete"' in page.texts("[open] .check")[0]
    steps = ["1[policy_decision] refund", "2look_upcall 1", "3deletecall 2", "4refundcall 3"]
    assert (page.texts("[open] .entry:nth-of-type(even)"), page.texts("[open] ins")) == (steps, ["delete"])
    page.value("location.hash = 'case=claims'")
    assert "at call 2" in page.texts("[open] .case")[0]
    unnumbered = "auditonly in the app's trace, so it isn't counted"
    assert page.texts("[open] .entry:nth-of-type(even)") == [*steps, unnumbered]
    page.value("location.hash = 'case=talk'")
    assert 'step 3 calls "delete"' in page.texts("[open] .check")[0]
    assert page.texts("[open] .entry:has(ins)") == ["6deleteturn 2, step 3 · call 4"]


@pytest.fixture(scope="module")
def retrieval(tmp_path_factory):
    return pages.retrieval_report(tmp_path_factory.mktemp("retrieval"))


def test_a_case_that_search_broke_opens_live_and_its_chunk_differs(show, retrieval):
    page = show(retrieval)
    link = "#summary p:has(strong) + ul a"
    assert page.each(link, "element.closest('ul').previousElementSibling.textContent")[0].startswith(
        "Diagnosis: search"
    )
    page.click(link)
    assert (page.texts(f"#cases {OPEN}"), page.texts("#live-cases [open] .mark")) == ([], ["✘"])
    assert page.value(in_view(OPEN))
    assert page.texts("[open] h4:has(.differs)") == ["Answer · differs; not kept", "Chunks · differs; not kept"]
    assert page.texts(".entry:has(.differs) .line") == ["rule", "rule"]


def test_a_local_page_says_so_and_marks_nothing_beside_an_answer_that_it_lacks(show, report):
    partly = copy.deepcopy(report)
    partly["cases"][0]["baseline"]["attempts"][0] |= {"output": None, "stored": None}
    page = show(partly, "#case=theft", local=True)
    assert page.texts(".local strong") == ["Not for sharing."]
    assert (page.texts("[open] h4 span"), page.texts("ins")) == ([" · kept on one side only"], [])


def test_data_is_told_from_a_string_that_reads_the_same(show, report):
    edited = copy.deepcopy(report)
    for side, output in (("baseline", {"a": 1}), ("candidate", '{"a": 1}')):
        edited["cases"][0][side]["attempts"][0] |= {"output": output, "stored": "redacted"}
    page = show(edited, "#case=theft", local=True)
    assert page.texts("[open] h4 span") == [" · it was JSON data, and is now a string that reads the same"]


@pytest.fixture(scope="module")
def downloaded(tmp_path_factory):
    """Pages by their source, each with a case that regressed."""
    folder = tmp_path_factory.mktemp("downloaded")
    project = pages.download_artifact(folder)
    sources = {
        "its report": (folder / "artifact/report.json", "refund"),
        "released artifact": (KEPT / "0.1.0/pull_request/stored/artifact.zip", None),
        "released agent": (KEPT / "0.1.0/agent/stored/blocked.json", None),
    }
    made = {"artifact": (folder / "artifact/report.html", "refund")}
    for name, (source, case_id) in sources.items():
        file = folder / f"{len(made)}.html"
        assert project.cli("show", source, "--html", file).code == 0
        made[name] = file, case_id or report_or_artifact(source).regressed[0]
    return made


@pytest.mark.parametrize("source", ["artifact", "its report", "released artifact", "released agent"])
def test_a_page_from_a_download_leads_to_its_failure(visit, downloaded, source):
    file, case_id = downloaded[source]
    page = visit(file)
    page.click(f".summary a[href='#case={case_id}']")
    assert (page.texts(OPEN), page.texts("[open] .check .failed") != []) == ([case_id], True)
    if source == "released agent":
        step = re.search(r"at step (\d+)", page.texts("[open] .check")[0])[1]
        assert step in page.texts("[open] .added .number")


def test_a_pull_requests_page_speaks_of_its_base_and_shows_tracked_inputs(visit, downloaded):
    page = visit(downloaded["artifact"][0], "#case=refund&case=login")
    assert page.texts(".tags thead .number")[:5] == ["Cases", "Accepted", "Base", "Candidate", "Δ from base"]
    assert page.texts(".tags tbody tr:first-child td")[:5] == ["3", "100%", "66.7%", "33.3%", "−33.3"]
    assert page.texts(".classes thead th")[1:3] == ["Base", "Candidate"]
    assert page.texts("[open] .input") == ["refund", "login"]
    chosen = page.each("[open] .sides > :first-child [aria-pressed=true]", "element.title")
    assert chosen == ["Base, attempt 1: passed", "Base, attempt 1: failed"]  # the second is inherited
