"""What Node's tap adds to a request, and to the start of a process: `python -m tests.benchmarks.node_tap`."""

import json
import os
import resource
import subprocess

from evalveto.call.model import protocol
from tests.support import frameworks
from tests.support.tap_runner import TapRunner

# The provider is in the same process and answers at once. 8 kB go out, and 1 kB comes back.
REQUESTS = """
const http = require("node:http");
const body = "x".repeat(8000);
const reply = body.slice(7000);
const server = http.createServer((request, response) => request.resume().on("end", () => response.end(reply)));
const clients = {
  fetch: async (url) => (await fetch(url, { method: "POST", body })).text(),
  http: (url) =>
    new Promise((done) => http.request(url, { method: "POST" }, (r) => r.resume().on("end", done)).end(body)),
};
server.listen(0, "127.0.0.1", async () => {
  const medians = {};
  for (const [name, send] of Object.entries(clients)) {
    const times = [];
    while (times.length < 2000) {
      const began = performance.now();
      await send(`http://127.0.0.1:${server.address().port}/v1/messages`);
      times.push(performance.now() - began);
    }
    medians[name] = times.sort((a, b) => a - b)[1000];
  }
  console.log(JSON.stringify(medians));
  process.exit();
});
"""
STARTING = 'require("node:https"); new Response()'  # what any app loads to ask its model


def measure(env):
    """Milliseconds: the median of each client's requests, and the processor time of a start."""
    figures = json.loads(subprocess.check_output([frameworks.node(), "-e", REQUESTS], env=env))
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    for _ in range(50):
        subprocess.run([frameworks.node(), "-e", STARTING], env=env, check=True)
    return figures | {"start": (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before) * 20}


if __name__ == "__main__":
    with TapRunner(lambda told: protocol.GO) as runner:
        unwatched, watched = measure(os.environ), measure(runner.env())
    for name, before in unwatched.items():
        print(f"{name}: {before:.2f} ms unwatched, {watched[name] - before:+.2f} ms watched")
