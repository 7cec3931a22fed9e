"""Under each of Python's servers, a request to the model is traced to the call that the service was answering."""

import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from evalveto.call.model.protocol import CALL_HEADER, STARTING, Head
from tests.support import frameworks
from tests.support.asking import PLAIN, Asking
from tests.support.tap_runner import TapRunner

pytestmark = pytest.mark.component

SERVERS = {
    "uvicorn": "-m uvicorn service:asgi --loop asyncio --http h11 --port {port}",
    "uvicorn with uvloop": "-m uvicorn service:asgi --loop uvloop --http httptools --port {port}",
    "werkzeug": "-m flask --app service:wsgi run --port {port}",
    "gunicorn": "-m gunicorn service:wsgi --preload --workers 2 --threads 2 --bind 127.0.0.1:{port}",
    "aiohttp": "service.py {port}",
}
SERVICE = """
import flask, app
service = flask.Flask(__name__)
service.post("/")(lambda: app.answer(flask.request.json["input"]))
"""
COMMAND = "import app, json; print(json.dumps(app.answer(json.loads(input())['input'])))"


def call_service(port, paths, caller):
    """On one connection, where the server keeps it. The last request is of no call."""
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client:
        for path in paths:
            name = f"{path}-{caller}"
            assert "served" in client.get(path, params={"text": name}, headers={CALL_HEADER: name}).text
        client.get("plain", params={"text": "none"})


@pytest.mark.parametrize("server", SERVERS)
def test_a_servers_requests_name_their_calls(server, model, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    paths = ["plain", "stream"] + ["deadline"] * ("wsgi" not in SERVERS[server])
    command = [frameworks.python(), *SERVERS[server].format(port=port).split()]
    with TapRunner(lambda told: (Head(200, []), b"served")) as runner:
        env = runner.env(**frameworks.env(), **model.env, HOME=str(tmp_path))
        process = subprocess.Popen(command, cwd=Path(__file__).parent / "tapped_apps", env=env, start_new_session=True)
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            with ThreadPoolExecutor() as callers:
                list(callers.map(lambda caller: call_service(port, paths, caller), range(4)))
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    asks = {told.body.decode(): told.ask for told in runner.told}
    # A worker process that has had no call yet is still starting.
    assert asks.pop("none").call in ((None, STARTING) if server == "gunicorn" else (None,))
    names = [STARTING, *(f"{path}-{caller}" for path in paths for caller in range(4))]
    assert {name: ask.call for name, ask in asks.items()} == {name: name for name in names}
    assert {name for name, ask in asks.items() if ask.most_skipped is not None} == {n for n in names if "deadline" in n}


@pytest.mark.parametrize(
    "app",
    [
        {"command": ["sh", "-c", f'python -c "{COMMAND}"']},
        {"command": ["uv", "run", "--offline", "--no-project", "python", "-c", COMMAND]},
        {
            "http": {
                "start": ["flask", "--app", "service", "run", "--port", "{port}"],
                "url": "http://127.0.0.1:{port}/",
            }
        },
    ],
    ids=["a shell", "uv run", "a service"],
)
def test_an_app_that_is_no_function_pays_for_one_side_and_then_for_none(project, model, app):
    asking = Asking(project, model)
    project.env |= frameworks.env()
    project.env["PATH"] += os.pathsep + str(Path(sys.executable).parent)  # for uv
    project.write("service.py", SERVICE)
    asking.start(size=3, app=app)
    cold, warm = (asking.run("--python", frameworks.python(), body=f"# {at}\n{PLAIN}") for at in range(2))
    assert (cold.code, len(cold.calls), warm.code, len(warm.calls)) == (0, 3, 0, 0), cold.text
    assert {case["reached"] for case in warm.report["cases"]} == {False}
