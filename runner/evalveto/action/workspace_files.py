"""Leaving files in the workspace, for later steps."""

import os
from contextlib import suppress
from pathlib import Path

from evalveto.action.step import Step
from evalveto.commands.outputs import default_reports, remove_stale
from evalveto.core.files import write_atomically
from evalveto.publish.archive import REPORT_FILE

FOLDER = "evalveto-reports"


def report_folder(step: Step, shard: tuple[int, int] | None) -> Path:
    name = step.inputs.name
    if shard:
        name += f"-shard-{shard[0]}-of-{shard[1]}-attempt-{step.env.get('GITHUB_RUN_ATTEMPT', '1')}"
    return step.workspace / FOLDER / name


def remove_stale_reports(step: Step) -> None:
    """A self-hosted runner may keep its workspace from one job to the next."""
    paths = [report_folder(step, step.inputs.part) / name for name in (REPORT_FILE, "report.html")]
    if step.inputs.mode == "run":
        paths += default_reports(step.workspace / step.inputs.suite)
    remove_stale(path for path in paths if Path(os.path.realpath(path)).is_relative_to(step.workspace))


def leave(step: Step, path: Path, content: bytes) -> str | None:
    """Returns the path from the workspace. A pull request chooses paths and links, so nothing outside is written."""
    path = path.resolve()
    if not path.is_relative_to(step.workspace):
        step.warn(f"evalveto won't write {path.name} outside the workspace")
        return None
    made = [place for place in (path, *path.parents) if place == path or not place.exists()]
    try:
        write_atomically(path, content)
    except OSError as error:
        step.warn(f"evalveto could not write {path.name}: {error.strerror}")
        return None
    # The container is root, and a self-hosted runner can't clean up root's files.
    owner = step.workspace.stat()
    with suppress(OSError):
        for place in made:
            os.chown(place, owner.st_uid, owner.st_gid)
    return str(path.relative_to(step.workspace))
