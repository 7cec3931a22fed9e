"""An app on OpenAI's own SDK, and a loopback model whose mistakes are random but the same in every test run."""

import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random

APP = """
import json
from openai import AsyncOpenAI

client = AsyncOpenAI(max_retries=0)

async def answer(text):
    messages = [{{"role": "system", "content": {prompt!r}}}, {{"role": "user", "content": text}}]
    reply = await client.chat.completions.create(model="stand-in", messages=messages)
    return json.loads(reply.choices[0].message.content)
"""


class NoisyModel:
    """`behaviour(prompt, text, nth)` gives the chance of the right label, an HTTP status, or the reply's text."""

    def __init__(self):
        self.behaviour = lambda prompt, text, nth: 1.0
        self.calls = Counter()
        lock, model = threading.Lock(), self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                key = tuple(message["content"] for message in request["messages"])
                with lock:
                    model.calls[key] += 1
                    nth = model.calls[key]
                status, body = model._reply(*key, nth)
                self.send_response(status)
                headers = {"Content-Type": "application/json", "Content-Length": len(body), "Retry-After": 0}
                for name, value in headers.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *args):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 256

        self._server = Server(("127.0.0.1", 0), Handler)
        self.env = {"OPENAI_BASE_URL": f"http://127.0.0.1:{self._server.server_port}/v1", "OPENAI_API_KEY": "none"}
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def _reply(self, prompt, text, nth):
        given = self.behaviour(prompt, text, nth)
        if isinstance(given, int):
            return given, json.dumps({"error": {"message": "no", "type": "error"}}).encode()
        if isinstance(given, float):
            given = json.dumps({"label": "yes" if Random(f"{prompt} {text} {nth}").random() < given else "no"})
        choice = {"index": 0, "message": {"role": "assistant", "content": given}, "finish_reason": "stop"}
        return 200, json.dumps({"model": "stand-in-2030-01-01", "choices": [choice]}).encode()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
