"""Python packages made on the spot, and a private loopback index, so that real uv runs without a network."""

import base64
import contextlib
import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support import build_backend


def buildable(project, folder, name, dependencies=(), more=""):
    """Make `folder` a project with its code under src/."""
    project.write(f"{folder}/build_backend.py", Path(build_backend.__file__).read_bytes())
    project.write(
        f"{folder}/pyproject.toml",
        f"[project]\nname = '{name}'\nversion = '1'\ndependencies = {list(dependencies)}\n"
        f"[build-system]\nrequires = []\nbuild-backend = 'build_backend'\nbackend-path = ['.']\n{more}",
    )


@contextlib.contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Index:
    """Has `words` 1 and 2, whose `WORD` is "one" and "two"."""

    user, password = "reader", "open-" + "sesame-42"

    def __init__(self, folder):
        self.folder, self.requests = folder, []
        (folder / "words").mkdir(parents=True)
        for version, word in enumerate(["one", "two"], 1):
            build_backend.wheel(folder / "words", "words", version, {"words.py": f"WORD = {word!r}"})

    @contextlib.contextmanager
    def running(self):
        index = self
        expected = "Basic " + base64.b64encode(f"{self.user}:{self.password}".encode()).decode()

        class Handler(SimpleHTTPRequestHandler):
            def send_head(self):
                index.requests.append(self.path)
                return super().send_head() if self.headers["Authorization"] == expected else self.send_error(401)

            def log_message(self, *_):
                pass

        with serving(functools.partial(Handler, directory=self.folder)) as self.address:
            self.url = f"http://{self.user}:{self.password}@{self.address}/"
            yield self
