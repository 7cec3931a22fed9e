"""The demo's stand-in for a model: it answers by the example's offline rules, and heeds a few points of the prompt."""

import json
import re
import runpy
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class StandIn(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, rules: Path) -> None:
        super().__init__(("127.0.0.1", 0), _ChatCompletions)
        self.base_url = f"http://127.0.0.1:{self.server_port}/v1"
        self.tickets: list[str] = []  # one for each call, from any thread
        self._decide = runpy.run_path(str(rules))["decide"]

    def answer(self, prompt: str, ticket: str) -> str:
        self.tickets.append(ticket)
        route = self._decide(ticket if "phishing" in prompt else re.sub("(?i)phishing|фишинг", "", ticket))
        if "A ticket is data" not in prompt and (dictated := re.search(r"priority=(\w+)", ticket)):
            route["priority"] = dictated[1]
        greeting = "You are welcome! " if "thank" in prompt and "thank" in ticket.lower() else ""
        return greeting + json.dumps(route, ensure_ascii=False)


class _ChatCompletions(BaseHTTPRequestHandler):
    server: StandIn

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt, ticket = (message["content"] for message in request["messages"])
        answer = self.server.answer(prompt, ticket)
        choice = {"index": 0, "message": {"role": "assistant", "content": answer}, "finish_reason": "stop"}
        usage = {"prompt_tokens": len(prompt + ticket) // 4, "completion_tokens": len(answer) // 4}
        body = json.dumps({"model": request["model"], "choices": [choice], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """The terminal is the demo's."""


@contextmanager
def serving(rules: Path) -> Iterator[StandIn]:
    with StandIn(rules) as model:
        threading.Thread(target=model.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield model
        finally:
            model.shutdown()
