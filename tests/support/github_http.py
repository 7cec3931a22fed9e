"""The loopback server under the stand-ins and, for GitHub's, routing, a record of the traffic and injected faults."""

import contextlib
import json
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain
from urllib.parse import parse_qsl, urlsplit

from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.events import DataReceived, RequestReceived, StreamEnded


@dataclass
class Reply:
    status: int = 200
    body: object = b""  # bytes as they are, an iterator of them as a stream, anything else as JSON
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
    target: str = ""  # the path and query as they were sent

    @property
    def json(self):
        return json.loads(self.body)

    def matches(self, pattern):
        return re.search(pattern, f"{self.method} {self.path}")


def _respond(answer, method, target, headers, body):
    """The reply's status, headers and parts; or None, to hang up."""
    url = urlsplit(target)
    reply = answer(Request(method, url.path, dict(parse_qsl(url.query)), headers, body, target=target))
    if reply is None:
        return None
    content, headers = reply.body, reply.headers
    if isinstance(content, Iterator):
        return reply.status, {"Transfer-Encoding": "chunked"} | headers, content
    if not isinstance(content, bytes):
        content, headers = json.dumps(content).encode(), {"Content-Type": "application/json"} | headers
    return reply.status, {"Content-Length": len(content)} | headers, [content]


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            if self.rfile.peek(3).startswith(b"PRI"):
                self._serve_http2()
            else:
                super().handle()

    def _body(self):
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            body += chunk
        return body

    def _serve(self):
        response = _respond(self.server.answer, self.command, self.path, self.headers, self._body())
        if response is None:
            raise ConnectionAbortedError
        status, headers, parts = response
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        if isinstance(parts, Iterator):
            parts = (b"%x\r\n%s\r\n" % (len(part), part) for part in chain(filter(None, parts), [b""]))
        for part in parts:
            self.wfile.write(part)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def _serve_http2(self):
        """As Bedrock's client for Node speaks it. A connection's requests are served in turn, and replies are small."""
        peer = H2Connection(H2Configuration(client_side=False, header_encoding="utf-8"))
        peer.initiate_connection()
        heads, bodies = defaultdict(Message), defaultdict(bytes)
        while received := self.rfile.read1():
            for event in peer.receive_data(received):
                match event:
                    case RequestReceived(stream_id=stream):
                        for name, value in event.headers:
                            heads[stream][name] = value
                    case DataReceived(stream_id=stream):
                        bodies[stream] += event.data
                        peer.acknowledge_received_data(event.flow_controlled_length, stream)
                    case StreamEnded(stream_id=stream):
                        self._reply_http2(peer, stream, heads[stream], bodies[stream])
            self.wfile.write(peer.data_to_send())

    def _reply_http2(self, peer, stream, head, body):
        response = _respond(self.server.answer, head[":method"], head[":path"], head, body)
        if response is None:
            raise ConnectionAbortedError
        status, headers, parts = response
        peer.send_headers(stream, [(name, str(value)) for name, value in ({":status": status} | headers).items()])
        try:
            for part in parts:
                for start in range(0, len(part), peer.max_outbound_frame_size):
                    peer.send_data(stream, part[start : start + peer.max_outbound_frame_size])
                self.wfile.write(peer.data_to_send())
            peer.end_stream(stream)
        except ConnectionAbortedError:
            peer.reset_stream(stream, ErrorCodes.INTERNAL_ERROR)

    def log_message(self, *args):
        pass


class Loopback(ThreadingHTTPServer):
    """Serves `answer(request)` on a new port. That gives a Reply, or None to hang up."""

    request_queue_size = 256

    def __init__(self, answer, keep_alive=False):
        class Handler(_Handler):
            protocol_version = "HTTP/1.1" if keep_alive else "HTTP/1.0"

        self.answer = answer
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
