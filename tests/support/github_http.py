"""The loopback server under the stand-ins and, for GitHub's, routing, a record of the traffic and injected faults."""

import contextlib
import json
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Reply:
    status: int = 200
    body: object = b""  # bytes as they are, anything else as JSON
    headers: dict = field(default_factory=dict)


class Refused(Exception):
    def __init__(self, *reply):
        self.reply = Reply(*reply)


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: bytes
    reply: Reply | None = None

    @property
    def json(self):
        return json.loads(self.body)

    def matches(self, pattern):
        return re.search(pattern, f"{self.method} {self.path}")


class Loopback(ThreadingHTTPServer):
    """Serves `answer(request)` on a new port. That gives a Reply or, without `keep_alive`, None to hang up."""

    request_queue_size = 256

    def __init__(self, answer, keep_alive=False):
        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1" if keep_alive else "HTTP/1.0", True

            def handle_any(self):
                url = urlsplit(self.path)
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                reply = answer(Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body))
                if reply is None:
                    return
                content, headers = reply.body, reply.headers
                if not isinstance(content, bytes):
                    content, headers = json.dumps(content).encode(), {"Content-Type": "application/json"} | headers
                with contextlib.suppress(ConnectionError):
                    self.send_response(reply.status)
                    for name, value in ({"Content-Length": len(content)} | headers).items():
                        self.send_header(name, str(value))
                    self.end_headers()
                    self.wfile.write(content)

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any

            def log_message(self, *args):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


@dataclass
class Fault:
    pattern: str
    times: int
    act: Callable  # gets a function that serves the request; returns the reply, or None to hang up


class Network:
    def __init__(self):
        self.requests = []
        self.faults = []
        self._servers = []
        self._lock = threading.RLock()  # each request is atomic, as on GitHub; two of them are not

    def listen(self, routes):
        """Serve `{"METHOD path pattern": handler(request, *groups)}` on a new port, and return the origin."""
        self._servers.append(server := Loopback(lambda request: self._answer(routes, request)))
        return server.origin

    def close(self):
        for server in self._servers:
            server.close()

    def _answer(self, routes, request):
        def serve():
            with self._lock:
                for pattern, handler in routes.items():
                    if match := request.matches(f"^{pattern}$"):
                        try:
                            return handler(request, *match.groups())
                        except Refused as refusal:
                            return refusal.reply
            return Reply(404, {"message": "Not Found"})

        with self._lock:
            self.requests.append(request)
            fault = next((fault for fault in self.faults if fault.times and request.matches(fault.pattern)), None)
            if fault:
                fault.times -= 1
        request.reply = fault.act(serve) if fault else serve()
        return request.reply
