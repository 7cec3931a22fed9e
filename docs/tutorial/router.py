"""The tutorial's app: it asks a model which team should get a support ticket."""

import json
import os
from pathlib import Path
from urllib.request import Request, urlopen

PROMPT = Path(__file__).with_name("prompt.txt").read_text(encoding="utf-8")


def route(ticket):
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": ticket}]
    body = json.dumps({"model": "usual", "messages": messages}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    with urlopen(Request(url, body, {"Content-Type": "application/json"})) as response:
        return json.loads(json.load(response)["choices"][0]["message"]["content"])
