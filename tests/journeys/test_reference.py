"""The reference says what the code does: its generated tables are current, and its other tables are whole."""

import re
import runpy

import pytest

from evalveto.checks.inline import INLINE_KINDS
from evalveto.checks.registry import KINDS, settings_type
from tests.support.project import REPOSITORY

SCRIPT = runpy.run_path(str(REPOSITORY / "scripts/reference.py"))
FILES = SCRIPT["generated"]()
PAGES = {path.stem: text for path, text in sorted(FILES.items()) if path.suffix == ".md"}


@pytest.mark.parametrize("page", PAGES)
def test_a_page_is_current(page):
    is_current = (REPOSITORY / f"docs/reference/{page}.md").read_text("utf-8") == PAGES[page]
    assert is_current, "run `python3 scripts/dev.py docs`"


def test_the_code_describes_all_that_the_tables_list():
    assert SCRIPT["undescribed"] == set()


def test_every_table_and_every_check_s_setting_is_on_a_page():
    asked = [words.split() for text in PAGES.values() for _, words in SCRIPT["REGION"].findall(text)]
    assert {name for name, *_ in asked} == set(SCRIPT["TABLES"])
    checks = KINDS | INLINE_KINDS
    shown = [settings_type(checks[words[1]]) for words in asked if words[0] == "settings"]
    assert [name for name, kind in checks.items() if not any(issubclass(s, settings_type(kind)) for s in shown)] == []


def test_every_variable_that_users_may_set_is_listed():
    for_children = {"CALL", "CHILD", "PATCH", "RUN", "WATCH", "WATCH_PATHS"}
    source = "".join(path.read_text("utf-8") for path in REPOSITORY.glob("runner/evalveto/**/*.py"))
    names = set(re.findall(r"\bEVALVETO_([A-Z_]+)", source)) - for_children
    assert names == set(re.findall(r"`EVALVETO_([A-Z_]+)`", PAGES["limits"]))
