"""The layout is as CONTRIBUTING.md says, and tests mirror the package."""

import re

from tests.support.project import REPOSITORY

TESTS, PACKAGE = REPOSITORY / "tests", REPOSITORY / "runner/evalveto"
NOT_MIRRORED = ("journeys", "frameworks", "released", "benchmarks", "support")


def names_its_subject(test):
    """call/test_web.py is of call/web.py or call/web/, and call/test_call.py is of all of call/."""
    folder, name = PACKAGE / test.parent, test.stem.removeprefix("test_")
    package = folder if name == folder.name else folder / name
    return (folder / f"{name}.py").exists() or (package / "__init__.py").exists()


def test_each_test_file_names_a_module_or_a_package():
    tests = [path.relative_to(TESTS) for path in TESTS.rglob("test_*.py")]
    strays = [str(test) for test in tests if test.parts[0] not in NOT_MIRRORED and not names_its_subject(test)]
    assert not strays, "name each tests/PACKAGE/test_MODULE.py, or move it to tests/journeys"


def test_every_file_and_name_that_the_contributors_page_cites_exists():
    cited = re.findall(r"`([\w/]+(?:/|\.py|\.md))(?::(\w+))?`", (REPOSITORY / "CONTRIBUTING.md").read_text("utf-8"))
    assert len(cited) > 50
    for path, name in (entry for entry in cited if "PACKAGE" not in entry[0]):
        file = (
            REPOSITORY if path.startswith(("tests/", "docs/", "schemas/", "scripts/", "runner/")) else PACKAGE
        ) / path
        assert file.exists(), path
        assert not name or re.search(rf"^ *(class |def |async def |){name}[(:]", file.read_text("utf-8"), re.M), name
