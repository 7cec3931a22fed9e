"""Plays the model for the tutorial: python3 stand_in.py PORT

It picks the first category whose line in the prompt shares a word with the ticket. Asked for the model `small`, it
reads only the start of the ticket.
"""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def words(text):
    return set(re.findall(r"[a-z]{4,}", text.lower()))


def category(prompt, ticket):
    lines = re.findall(r"^(\w+): (.*)", prompt, re.MULTILINE)
    return next((name for name, signs in lines if words(signs) & words(ticket)), "other")


class ChatCompletions(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt, ticket = (message["content"] for message in request["messages"])
        answer = json.dumps({"category": category(prompt, ticket[:12] if request["model"] == "small" else ticket)})
        choice = {"index": 0, "message": {"role": "assistant", "content": answer}, "finish_reason": "stop"}
        usage = {"prompt_tokens": len(prompt + ticket) // 4, "completion_tokens": len(answer) // 4}
        body = json.dumps({"model": request["model"], "choices": [choice], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        """The terminal is the reader's."""


ThreadingHTTPServer.request_queue_size = 128
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), ChatCompletions).serve_forever()
