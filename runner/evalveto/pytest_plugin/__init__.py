"""`pytest --evalveto CONFIG`. Every pytest run imports this file, so the rest is loaded only for that option."""

from __future__ import annotations  # an old pytest lacks these types, and must still start

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("evalveto")
    group.addoption(
        "--evalveto", action="append", metavar="CONFIG", help="Run this suite once, and show each case as a test."
    )
    group.addoption(
        "--evalveto-args", default="", metavar="OPTIONS", help="Options of `evalveto run`, such as '--baseline main'."
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("evalveto"):
        from evalveto.pytest_plugin.hooks import Plugin

        config.pluginmanager.register(Plugin(), "evalveto-suites")
