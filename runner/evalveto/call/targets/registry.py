"""Making the target that a config section describes."""

from collections.abc import Sequence
from pathlib import Path

from evalveto.call.targets.base import Target
from evalveto.call.targets.command import CommandTarget
from evalveto.call.targets.python import PythonTarget
from evalveto.formats import app
from evalveto.workspace.side import Workspace


def make_target(
    section: app.EntryPoint,
    workspace: Workspace,
    *,
    start_timeout: float = 60,
    home: Path | None = None,
    shared: Sequence[Path] = (),
    check: bool = False,
) -> Target:
    """`home` is the user's working tree, from which another checkout may import only what is `shared`."""
    if section.python:
        return PythonTarget(section.python, workspace, start_timeout, home or workspace.top, list(shared), check)
    if section.command:
        return CommandTarget(section.command, workspace)
    from evalveto.call.targets.http import HttpTarget

    assert section.http, "the loader lets no section through without a target"
    return HttpTarget(section.http, workspace, start_timeout)
