"""What Python's tap adds to a request, and to the start of a process: `python -m tests.benchmarks.python_tap`."""

import json
import os
import resource
import subprocess
import sys

from evalveto.call.model.protocol import GO, Head
from tests.support.github_http import Loopback, Reply
from tests.support.tap_runner import TapRunner

# The provider answers at once. 8 kB go out, and 1 kB comes back.
REQUESTS = """
import asyncio, json, statistics, sys, time
import aiohttp, httpx2, openai, requests

url, body = f"{sys.argv[1]}/v1/messages", b"x" * 8000
chat = {"model": "m", "messages": [{"role": "user", "content": body.decode()}]}

async def main():
    async with httpx2.AsyncClient() as later, aiohttp.ClientSession() as session:
        async def with_aiohttp():
            async with session.post(url, data=body) as reply:
                await reply.read()
        client, pool, sdk = httpx2.Client(), requests.Session(), openai.OpenAI(base_url=sys.argv[1], api_key="none")
        clients = {
            "httpx2": lambda: client.post(url, content=body),
            "async httpx2": lambda: later.post(url, content=body),
            "aiohttp": with_aiohttp,
            "requests": lambda: pool.post(url, body),
            "OpenAI's SDK": lambda: sdk.chat.completions.create(**chat),
        }
        medians = {}
        for name, send in clients.items():
            times = []
            for _ in range(500):
                began = time.perf_counter()
                if hasattr(sent := send(), "__await__"):
                    await sent
                times.append(time.perf_counter() - began)
            medians[name] = statistics.median(times) * 1000
    print(json.dumps(medians))

asyncio.run(main())
"""
STARTS = {"start": "pass", "start with urllib": "import urllib.request, threading"}
REPLY = json.dumps({"choices": [{"message": {"content": "x" * 1000}}]}).encode()


def measure(env, origin):
    """Milliseconds: the median of each client's requests, and the processor time of a start."""
    figures = json.loads(subprocess.check_output([sys.executable, "-c", REQUESTS, origin], env=env))
    for name, code in STARTS.items():
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        for _ in range(20):
            subprocess.run([sys.executable, "-c", code], env=env, check=True)
        figures[name] = (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before) * 50
    return figures


if __name__ == "__main__":
    kind = {"content-type": "application/json"}
    provider = Loopback(lambda request: Reply(200, REPLY, kind), keep_alive=True)
    with TapRunner(lambda told: GO) as going, TapRunner(lambda told: (Head(200, [*kind.items()]), REPLY)) as serving:
        unwatched, watched, served = (measure(env, provider.origin) for env in (os.environ, going.env(), serving.env()))
    for name, before in unwatched.items():
        print(f"{name}: {before:.2f} ms unwatched, {watched[name] - before:+.2f} watched, {served[name]:.2f} served")
