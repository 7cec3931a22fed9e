import pytest

from tests.support import frameworks


@pytest.fixture(scope="session")
def fetched_tools(tmp_path_factory):
    """What evalveto fetches for itself is fetched once for all tests."""
    return tmp_path_factory.mktemp("tools")


@pytest.fixture
def project(project, fetched_tools):
    project.env |= frameworks.env()
    project.write(".gitignore", "reports/\nnode_modules\ndist/\n")
    (project.scratch / "cache").mkdir()
    (project.scratch / "cache/tools").symlink_to(fetched_tools)
    return project


@pytest.fixture
def ask(project):
    """Run an app, with the real SDKs at hand, on some cases. Gives each one's attempt."""
    frameworks.link_node_modules(project.path)

    def run(entry, cases, *args, app=None, **sections):
        cases = [case if isinstance(case, dict) else {"id": case, "input": case} for case in cases]
        cases = [{"checks": ["length"]} | case for case in cases]
        sections = {"checks": {"length": {"maximum": 10_000}}, "report": {"include_raw_outputs": True}} | sections
        project.suite(cases, app={"node": entry, "setup": "none"} | (app or {}), **sections)
        project.result = result = project.run(*args)
        assert result.report, result.text
        return {case["id"]: case["candidate"]["attempts"][0] for case in result.report["cases"]}

    return run
