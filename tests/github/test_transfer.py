"""Transfers, also against act's server, which was written by others from the official client's traffic."""

import json
import os
import random
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from evalveto.github.artifacts import pack
from evalveto.github.transfer import BLOCK_BYTES, download_blob, upload_blob
from tests.support.components import program, require
from tests.support.github_http import Loopback, Reply

STEP = """
    import os, pathlib, sys
    from evalveto.github.artifacts import Artifacts

    scratch = pathlib.Path(sys.argv[1])
    artifacts = Artifacts.from_env(os.environ)
    artifacts.upload("evals/report", {"report.json": (scratch / "sent").read_bytes()})
    (found,) = artifacts.find("evals/")
    (scratch / "received").write_bytes(artifacts.read(found, "report.json", 20_000_000))
"""


@pytest.mark.component
def test_act_stores_and_returns_an_upload_of_two_blocks_byte_for_byte(project):
    act, ip, unshare = program("act"), program("ip"), program("unshare")
    can_isolate = subprocess.run([unshare, "-n", "true"], capture_output=True).returncode == 0
    require(can_isolate, "a network namespace needs root")

    scratch, sent = project.scratch, random.Random(0).randbytes(BLOCK_BYTES + 1000)
    (scratch / "sent").write_bytes(sent)
    step = {"run": f"'{sys.executable}' '{project.write('step.py', STEP)}' '{scratch}'"}
    workflow = {"on": "push", "jobs": {"upload": {"runs-on": "ubuntu-latest", "steps": [step]}}}
    project.write(".github/workflows/upload.yml", json.dumps(workflow))
    project.commit()

    # Whatever its flags, act opens a socket towards a public address as it starts. The namespace has only loopback.
    command = [unshare, "-n", "sh", "-ec", '"$0" link set lo up; exec "$@"', ip, act, "push"]
    command += ["-P", "ubuntu-latest=-self-hosted", "--container-daemon-socket", "-", "-s", "GITHUB_TOKEN=unused"]
    command += ["--artifact-server-path", scratch / "stored", "--artifact-server-addr", "127.0.0.1"]
    command += ["--no-cache-server", "--action-offline-mode"]
    env = {"PATH": os.environ["PATH"], "HOME": scratch, "ACT_DISABLE_VERSION_CHECK": "1"}
    env["DOCKER_HOST"] = f"unix://{scratch}/none.sock"
    done = subprocess.run(command, cwd=project.path, env=env, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert (scratch / "stored/1/evals-report/evals-report.zip").read_bytes() == pack({"report.json": sent})
    assert (scratch / "received").read_bytes() == sent


def test_an_upload_and_its_download_share_one_connection():
    connections = set()

    def answer(request):
        connections.add(threading.current_thread())  # the server has one for each
        return Reply(200, b"stored")

    with closing(Loopback(answer, keep_alive=True)) as server:
        upload_blob("save", f"{server.origin}/blob?sig=1", b"stored", "text/plain")
        assert download_blob(f"{server.origin}/blob?sig=1", 100) == b"stored"
    assert len(connections) == 1
