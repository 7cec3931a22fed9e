"""A self-hosted runner's user must be able to clear the workspace and the home that the action had as root."""

import os
import shutil
import signal
import subprocess
import time

import pytest

from tests.support.container import image_name

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files to another user")
RUNNER, DATABASE = 4321, 999
LITTER = """
import os, pathlib, time

home, root = pathlib.Path.home(), pathlib.Path(os.environ["GITHUB_WORKSPACE"])
assert (home / ".config/login").read_text() == "from an earlier step"
assert not (home / ".cache/theirs").exists()
for folder in (home / ".cache/ours", home / "go", home / ".config/ours", root / "built/read-only"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "file").touch()
    os.chown(folder / "file", 77, 77)  # as from an archive
    folder.chmod(0o555)
if not (root / "link").is_symlink():
    (root / "link").symlink_to(root.parent / "workflow")
(root / "littered").touch()
"""
ENDINGS = {"passed": ("", 0), "crashed": ("os._exit(1)", 1), "stopped": ("time.sleep(60)", 3)}


def self_hosted_job(team, github, ending="", **sections):
    team.start(**sections)
    team.project.write("app.py", f"{LITTER}{ending}\ndef answer(text):\n    return {{'route': 'ok'}}\n")
    job = github.job(pull=team.propose())
    home = job.folder / "home"
    for folder in (home / ".config", home / ".cache/theirs", job.workspace / "database"):
        folder.mkdir(parents=True)
    (home / ".config/login").write_text("from an earlier step")
    subprocess.run(["chown", "-R", f"{RUNNER}:{RUNNER}", home, job.workspace], check=True)
    os.chown(job.workspace / "database", DATABASE, DATABASE)
    return job


def assert_clearable(job):
    home = job.folder / "home"
    left = [*home.rglob("*"), *job.workspace.rglob("*")]
    assert {path.name: path.lstat().st_uid for path in left if path.lstat().st_uid != RUNNER} == {"database": DATABASE}
    assert (job.workspace / "built/read-only").stat().st_mode & 0o200
    assert {path.stat().st_uid for path in (job.workspace / "link").parent.parent.glob("workflow/**/*")} == {0}
    assert sorted(str(path.relative_to(home)) for path in (*home.glob("*"), *home.glob(".cache/*"))) == [
        ".cache",
        ".cache/theirs",
        ".config",
    ]


@pytest.mark.parametrize("how", ENDINGS)
def test_all_that_the_app_wrote_is_the_runners_and_no_cache_stays(team, github, how):
    ending, code = ENDINGS[how]
    job = self_hosted_job(team, github, ending)
    process = job.start(env=team.env)
    if how == "stopped":
        while not (job.workspace / "littered").exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGTERM)
    result = job.finish(process)
    assert result.code == code, result.text
    assert_clearable(job)


@pytest.mark.component
def test_in_the_image_with_a_setup_command(team, github):
    image_name()
    job = self_hosted_job(team, github, app={"python": "app:answer", "setup": "mkdir made && touch made/file"})
    # `setup` gets pip. As in the image's build, the container trusts the certificates that this machine trusts.
    trusted = shutil.copy("/etc/ssl/certs/ca-certificates.crt", job.folder / "workflow")
    result = job.run(env={"CALLS": "/tmp/calls", "SSL_CERT_FILE": trusted}, container=True)
    assert (job.workspace / "made/file").exists(), result.text
    assert result.code == 0, result.text
    assert_clearable(job)
