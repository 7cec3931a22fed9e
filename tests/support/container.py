"""The action's built image, named by EVALVETO_TEST_IMAGE, started as a runner starts it."""

import json
import os
import subprocess

from tests.support.components import program, require
from tests.support.project import Result


def _buildah(*args, check=True):
    env = {"STORAGE_DRIVER": "vfs", "BUILDAH_ISOLATION": "chroot"} | dict(os.environ)
    command = [program("buildah"), *map(str, args)]
    done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert not (check and done.returncode), done.stderr
    return done


def image_name():
    return require(os.environ.get("EVALVETO_TEST_IMAGE"), "EVALVETO_TEST_IMAGE is not set; .ci/run builds the image")


def image_entrypoint():
    return json.loads(_buildah("inspect", "--type", "image", image_name()).stdout)["OCIv1"]["config"]["Entrypoint"]


def run_image(*, mounts, env, workdir="/github/workspace", command=None):
    """Run the image's own entrypoint, or `command`, in a new container that shares this machine's loopback.

    `mounts` maps folders here to paths in the container. The process gets the image's variables and `env`.
    """
    options = [f"--volume={source}:{target}" for source, target in mounts.items()]
    options += [f"--env={name}={value}" for name, value in env.items()]
    command = command or image_entrypoint()
    container = _buildah("from", "--pull-never", image_name()).stdout.strip()
    try:
        done = _buildah("run", *options, f"--workingdir={workdir}", container, "--", *command, check=False)
    finally:
        _buildah("rm", container)
    return Result(done.returncode, done.stdout, done.stderr, None)
