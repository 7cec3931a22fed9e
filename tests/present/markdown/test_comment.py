import html
import re

import cmarkgfm
from cmarkgfm.cmark import Options
from hypothesis import example, given
from hypothesis import strategies as st

from evalveto.formats.config import Threshold
from evalveto.present.escape import code, prose, table
from evalveto.present.markdown.comment import Setting, markdown
from tests.support.runs import decided, outcomes
from tests.support.tickets import cases, compared

HAZARDS = [
    "@octo",
    "#12",
    "GH-1",
    "http://a.example",
    "www.a.example",
    "a@b.example",
    "deadbeef1",
    "![x](y)",
    "<!--",
    "</details>",
]
HAZARDS += [
    "<img src=x>",
    "`",
    "```",
    "|",
    "\\",
    "\\|",
    "$x$",
    "\n",
    "\r",
    " ",
    "*",
    "_",
    "__a__",
    "~~",
    ":tada:",
    "&amp;",
    "word",
    ",",
    "(",
    "[^1]",
]
hostile = st.lists(st.sampled_from(HAZARDS) | st.text(max_size=2), max_size=8).map("".join)


def rendered(text):
    return cmarkgfm.github_flavored_markdown_to_html(text, options=Options.CMARK_OPT_UNSAFE)


def outside_code(page):
    return re.sub(r"<code[^>]*>.*?</code>", "", page, flags=re.DOTALL)


@given(hostile)
@example("`a``b`")
def test_any_text_stays_text_in_a_line_and_in_a_table(text):
    page = outside_code(
        rendered(f"x {prose(text)} {code(text)} y\n\n" + table(["a", "b"], "ll", [[code(text), prose(text)]]))
    )
    assert re.findall(r"<(\w+)", page) == ["p", "table", "thead", "tr", "th", "th", "tbody", "tr", "td", "td"]
    assert not re.search(r"[@#$`]|GH-1|deadbeef|:tada:|://|www\.", html.unescape(page))


def test_a_detail_reads_as_a_sentence():
    detail = '`needs_human` is `false`, expected `true` (87.5% of `"a b"`); ping @octo now'
    assert prose(detail) == detail.replace("@octo", "`@octo`")
    assert prose("KeyError: [text withheld] (app.py:5)") == "KeyError: `[text withheld]` (`app.py:5`)"


def test_hostile_ids_tags_and_answers_stay_text_in_the_comment_and_the_log(project):
    nasty = "".join(HAZARDS) + "\n::error::x\r##[error]y \x1b[31m"
    suite = cases(2, tags=[nasty], critical=True)
    suite[0]["id"] = nasty
    after = {"other": {"c0": {"label": nasty}, "c1": nasty}}
    out = project.scratch / "comment.md"
    result = compared(project, suite, None, after, "--markdown", out, report={"include_raw_outputs": True})
    page = outside_code(rendered(out.read_text()))
    assert result.report["regressed"] == [nasty, "c1"]
    assert not re.search(r"<a |<img|<!--|@|#12", page)
    assert page.count("<details>") == page.count("</details>")
    assert not re.search(r"^\s*::|##\[|\x1b", result.text, re.MULTILINE)


def test_the_verdict_and_the_vetoes_survive_5000_regressions():
    def fields(at):
        return {"id": f"заявка_{at}_{'я' * 20}", "critical": at % 100 == 0, "tags": (f"tag{at % 900}",)}

    report = decided([outcomes([True], [False])] * 5000, fields=fields)
    comment = markdown(report, Setting())
    assert len(comment.encode()) < 60_000
    assert comment.startswith("## ⛔ Evals blocked: 50 critical vetoes, 5,000 regressions\n")
    assert all(f"`{veto}`" in comment for veto in report.critical_vetoes)
    assert re.search(r"and 4,\d{3} more in the report", comment)


def test_a_tag_has_a_tick_only_where_it_held_or_its_drop_is_noise():
    held = outcomes([True], [True])
    broke, wavered = (outcomes([True], [False], [True] * 8, [again] * 8) for again in (False, True))
    sides = {"held": [held] * 2, "broke": [held, broke], "wavered": [held, wavered]}
    tags = [tag for tag, pairs in sides.items() for _ in pairs]
    thresholds = {f"{tag}_pass_rate": Threshold(minimum=0.5) for tag in sides}
    report = decided([pair for pairs in sides.values() for pair in pairs], thresholds, lambda at: {"tags": (tags[at],)})
    comment = markdown(report, Setting())
    assert "| `broke` | 2 | 100% | 50.0% | −50.0 | ⚠️ dropped, within its limit |" in comment
    assert "| `wavered` | 2 | 100% | 50.0% | −50.0 (noise) | ✅ |" in comment
    assert "| `held` | 2 | 100% | 100% | 0 | ✅ |" in comment
