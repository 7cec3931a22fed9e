"""The suites as pytest's tests. The run is made before any test, whose mocks or time limit would touch it."""

import os
import sys
from collections.abc import Callable, Generator, Iterator
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from evalveto.pytest_plugin.suites import SuiteRun

VERDICT = "verdict"
# What each test comes to, by its name: passed, failed, xfailed or skipped, and why. Plain data, which xdist can send.
Outcomes = dict[str, tuple[str, str]]


def _runs_tests(config: pytest.Config) -> bool:
    listings = ("collectonly", "setuponly", "showfixtures", "show_fixtures_per_test")
    return not any(config.getoption(name, False) for name in listings)


class SuiteNode(pytest.Collector):
    def __init__(self, *, tests: list[str], outcomes: Callable[[], Outcomes], **node: Any) -> None:
        super().__init__(**node)
        self.tests, self.outcomes = tests, outcomes
        self.module = ModuleType(self.name)
        self.module.__file__ = str(self.path)

    def collect(self) -> Iterator[pytest.Item]:
        return (Result.from_parent(self, name=name) for name in self.tests)


class Result(pytest.Item):
    """A project's hooks often take every item for a function in a module, so it has the attributes of one."""

    parent: SuiteNode
    cls = instance = None

    def __init__(self, **node: Any) -> None:
        super().__init__(**node)
        self.module, self.originalname = self.parent.module, self.name
        self.function = self.obj = lambda: None
        self.fixturenames: list[str] = []
        self.funcargs: dict[str, object] = {}

    def runtest(self) -> None:
        outcome, message = self.parent.outcomes().get(self.name, ("skipped", "the run has no result for it"))
        if outcome == "failed":
            pytest.fail(message, pytrace=False)
        elif outcome == "xfailed":
            pytest.xfail(message)
        elif outcome == "skipped":
            raise pytest.skip.Exception(message, _use_item_location=True)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class Plugin:
    def __init__(self) -> None:
        self.runs: list[SuiteRun] = []  # none in a worker of xdist, which is given the outcomes
        self.suites: list[tuple[str, list[str], Callable[[], Outcomes]]] = []  # the config, its tests, and their end
        self.nodes: list[SuiteNode] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config = session.config
        if worker := getattr(config, "workerinput", None):
            self.suites = [(path, tests, partial(dict, outcomes)) for path, tests, outcomes in worker["evalveto"]]
            return
        from evalveto.pytest_plugin.suites import suite_runs

        configs, options = config.getoption("evalveto"), config.getoption("evalveto_args")
        self.runs = suite_runs(configs, options, _runs_tests(config), sys.stdout.isatty())
        self.suites = [(str(run.path), run.tests, run.outcomes) for run in self.runs]

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """xdist's: the one run is made here, before the first worker starts."""
        node.workerinput["evalveto"] = [(path, tests, outcomes()) for path, tests, outcomes in self.suites]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session):
            self.nodes = []
            for path, tests, outcomes in self.suites:
                name = os.path.relpath(path, collector.config.rootpath)
                node = {"name": name, "nodeid": name, "path": Path(path)}
                self.nodes.append(SuiteNode.from_parent(collector, tests=tests, outcomes=outcomes, **node))
            report.result += self.nodes
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> Generator[None]:
        """The verdicts are added last, so that no selection makes a red gate green."""
        yield
        for node in self.nodes:
            items.append(verdict := Result.from_parent(node, name=VERDICT))
            config.hook.pytest_collectreport(report=pytest.CollectReport(node.nodeid, "passed", None, [verdict]))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        is_broken = session.testsfailed and not session.config.option.continue_on_collection_errors
        if _runs_tests(session.config) and not is_broken:
            for run in self.runs:
                run.outcomes()
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        """A project's hooks may skip a test, excuse it or end the session. The gate's exit status has the last word."""
        yield
        is_green = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
        if is_green and _runs_tests(session.config) and not all(run.has_passed for run in self.runs):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
            if terminal := session.config.pluginmanager.get_plugin("terminalreporter"):
                terminal.write_line("evalveto: the gate has not passed, so pytest fails though no test did", red=True)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for run in self.runs:
            if run.summary:
                terminalreporter.section(f"evalveto: {os.path.relpath(run.path)}")
                terminalreporter.write_line(run.summary)
