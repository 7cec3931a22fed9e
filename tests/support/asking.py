"""A small app that asks a loopback model through the standard library, and so starts quickly."""

from tests.support.tickets import cases

APP = """
import json, os, time, urllib.request, uuid

def post(body, path="/chat/completions", timeout=30, **headers):
    headers = {{"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}} | headers
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + path, json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request, timeout=timeout) as reply:
        return json.load(reply)

def chat(text, prompt="Label it.", model="gpt-4o-mini", **options):
    messages = [{{"role": "system", "content": prompt}}, {{"role": "user", "content": text}}]
    return post({{"model": model, "messages": messages}}, **options)["choices"][0]["message"]["content"]

def answer(text):
{body}
"""
PLAIN = "return json.loads(chat(text))"


class Asking:
    def __init__(self, project, model):
        self.project, self.model = project, model
        project.env |= model.env
        model.behaviour = lambda call: 1.0

    def app(self, body):
        self.project.write("app.py", APP.format(body="\n".join(f"    {line}" for line in body.splitlines())).encode())

    def start(self, body=PLAIN, size=6, critical=(), **sections):
        self.app(body)
        self.project.suite([one | {"critical": one["id"] in critical} for one in cases(size)], **sections)
        return self.project.commit()

    def run(self, *args, body=None, **options):
        """Beside HEAD. The result also has the model's `calls` of this run, and the cases that were `reached`."""
        if body:
            self.app(body)
        before = len(self.model.calls)
        result = self.project.run(*(("--baseline", "HEAD") if "command" not in options else ()), *args, **options)
        assert result.report, result.text
        result.calls = self.model.calls[before:]
        result.reached = [case["id"] for case in result.report["cases"] if case["reached"]]
        return result
