"""An app on OpenAI's own SDK, and a loopback model whose mistakes are random but the same in every test run."""

import json
import threading
from collections import Counter
from random import Random

from tests.support.github_http import Loopback, Reply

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
        self._lock = threading.Lock()
        self._server = Loopback(self._serve, keep_alive=True)
        self.env = {"OPENAI_BASE_URL": f"{self._server.origin}/v1", "OPENAI_API_KEY": "none"}

    def _serve(self, request):
        key = tuple(message["content"] for message in request.json["messages"])
        with self._lock:
            self.calls[key] += 1
            nth = self.calls[key]
        return Reply(*self._reply(*key, nth), {"Retry-After": 0})

    def _reply(self, prompt, text, nth):
        given = self.behaviour(prompt, text, nth)
        if isinstance(given, int):
            return given, {"error": {"message": "no", "type": "error"}}
        if isinstance(given, float):
            given = json.dumps({"label": "yes" if Random(f"{prompt} {text} {nth}").random() < given else "no"})
        choice = {"index": 0, "message": {"role": "assistant", "content": given}, "finish_reason": "stop"}
        return 200, {"model": "stand-in-2030-01-01", "choices": [choice]}

    def close(self):
        self._server.close()
