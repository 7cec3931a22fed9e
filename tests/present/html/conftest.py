"""Each test of the page runs in both browsers."""

import json

import pytest

from evalveto.formats.report import decode_report
from evalveto.present.html.page import html
from tests.support import browser as browsers
from tests.support.reports import blocked_report


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    with getattr(browsers, request.param)() as open_file:
        yield open_file


@pytest.fixture(scope="session")
def report(tmp_path_factory):
    return blocked_report(tmp_path_factory.mktemp("report"))


@pytest.fixture
def visit(browser):
    """Opens a file. No page may have raised an error, or asked for anything but itself."""
    pages = []

    def visit(file, *args, **settings):
        pages.append(browser(file, *args, **settings))
        return pages[-1]

    yield visit
    for page in reversed(pages):
        page.close()
    assert [complaint for page in pages for complaint in page.complaints] == []


@pytest.fixture
def show(visit, tmp_path):
    def show(report, *args, local=False, **settings):
        file = tmp_path / "report.html"
        file.write_text(html(decode_report(json.dumps(report).encode(), "report"), local), encoding="utf-8")
        return visit(file, *args, **settings)

    return show
