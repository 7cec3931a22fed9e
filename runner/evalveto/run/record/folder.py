"""Where records are kept: for the user alone, where neither a commit nor a job's cache takes them along."""

import os
import stat
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from evalveto.core import limits
from evalveto.core.files import cache_folder
from evalveto.core.values import digest

# Jobs often set CI=false to quiet a build tool, so each system's own variable counts too.
CI_VARIABLES = [
    "CI",
    "CONTINUOUS_INTEGRATION",
    "GITHUB_ACTIONS",
    "GITLAB_CI",
    "JENKINS_URL",
    "JENKINS_HOME",
    "HUDSON_URL",
    "BUILD_NUMBER",
    "BUILD_ID",
    "TF_BUILD",
    "TEAMCITY_VERSION",
    "BUILDKITE",
    "CIRCLECI",
    "TRAVIS",
    "APPVEYOR",
    "DRONE",
    "CIRRUS_CI",
    "SEMAPHORE",
    "CI_NAME",
    "CODEBUILD_BUILD_ID",
    "BITBUCKET_BUILD_NUMBER",
    "BUILDER_OUTPUT",
    "GO_PIPELINE_LABEL",
    "HARNESS_BUILD_ID",
    "PROW_JOB_ID",
    "bamboo_planKey",
    "bamboo_buildKey",
    "bamboo_buildNumber",
    "bamboo_agentId",
]
_MOST_RECORDS = 20


def is_under_ci(environ: Mapping[str, str]) -> bool:
    return any(environ.get(name, "").lower() not in ("", "0", "false") for name in CI_VARIABLES)


def record_name(suite: Path) -> str:
    return f"{digest(os.fsencode(suite.parent.resolve() / suite.name))[:24]}.jsonl"


def _folders(environ: Mapping[str, str]) -> Iterator[Path]:
    """The second serves where the home folder is missing, read-only or inside the repository."""
    state = Path(environ.get("XDG_STATE_HOME", ""))
    if not state.is_absolute():
        state = Path(environ.get("HOME", "")) / ".local/state"
    if state.is_absolute():
        yield state / "evalveto/runs"
    yield Path(tempfile.gettempdir()) / f"runs-of-evalveto-{os.getuid()}"


def _is_own(folder: Path) -> bool:
    found = folder.lstat()
    return stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid()


def private_folder(environ: Mapping[str, str], repository: Path) -> Path | None:
    for folder in _folders(environ):
        with suppress(OSError):
            if any(folder.resolve().is_relative_to(place.resolve()) for place in (repository, cache_folder(environ))):
                continue
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if _is_own(folder):
                folder.chmod(0o700)
                # Some people keep their home folder in git.
                with open(folder / ".gitignore", "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                    file.write("*\n")
                return folder
    return None


def records(environ: Mapping[str, str]) -> list[Path]:
    """The newest first. Those past the limits on age, number and size are removed."""
    found = []
    for folder in _folders(environ):
        with suppress(OSError):
            for file in folder.glob("*.jsonl*") if _is_own(folder) else ():
                with suppress(OSError):  # another run has just replaced it
                    found.append((file.stat(), file))
    kept, size = list[Path](), 0
    for facts, file in sorted(found, key=lambda one: -one[0].st_mtime):
        age, is_draft = time.time() - facts.st_mtime, file.suffix != ".jsonl"
        size += facts.st_size
        is_spare = age > 3600 if is_draft else len(kept) >= _MOST_RECORDS or (kept and size > 5 * limits.RECORD_BYTES)
        if is_spare or age > limits.RECORD_SECONDS:
            with suppress(OSError):
                file.unlink()
        elif not is_draft:
            kept.append(file)
    return kept
