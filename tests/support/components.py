"""Programs and files from outside Python that `component` tests need. `.ci/run` installs them all."""

import os
import shutil

import pytest

from tests.support.project import REPOSITORY

TOOLS = REPOSITORY / ".tools"
REQUIRED = bool(os.environ.get("EVALVETO_TEST_REQUIRE_COMPONENTS"))


def require(found, reason):
    """Return `found`. Without it skip the test, or fail it where every component is meant to be there."""
    __tracebackhide__ = True  # so the report points at the caller
    if not found:
        (pytest.fail if REQUIRED else pytest.skip)(reason)
    return found


def program(name):
    folders = os.pathsep.join(str(TOOLS / folder / "bin") for folder in ("conda", "gecko"))
    return require(shutil.which(name) or shutil.which(name, path=folders), f"{name} is not installed")
