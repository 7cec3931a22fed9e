"""What a pull request costs where replies are shared: 1,000 cases on OpenAI's SDK, and a loopback model that takes 2 s.

python -m tests.benchmarks.sharing
"""

import signal
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.benchmarks.workloads import RUN, timed
from tests.support.project import Project
from tests.support.providers import Answer, Model
from tests.support.tickets import cases

SIZE, SECONDS, AT_ONCE = 1000, 2, 64
APP = """
import json
import openai

client = openai.{client}()

{is_async}def answer(text):
    prompt = "Label it briefly." if {reached} else "Label it."
    messages = [{{"role": "system", "content": prompt}}, {{"role": "user", "content": text}}]
    reply = {awaits}client.chat.completions.create(model="gpt-4o-mini-2024-07-18", messages=messages)
    return json.loads(reply.choices[0].message.content)
"""
KINDS = {
    "sync": {"client": "OpenAI", "is_async": "", "awaits": ""},
    "async": {"client": "AsyncOpenAI", "is_async": "async ", "awaits": "await "},
}


def rows(project, model, kind):
    def measure(reached, **options):
        project.write("app.py", APP.format(reached=reached, **kind))
        model.reset()
        seconds = timed(project, RUN, **options)[0]
        return f"{len(model.calls):,} calls, {seconds:.1f} s ({seconds / (SIZE * SECONDS / AT_ONCE):.2f}×)"

    project.write("app.py", APP.format(reached="False", **kind))
    project.suite(cases(SIZE))
    project.commit()
    yield "Reaches no case, empty cache", measure("not text")
    yield "Reaches no case", measure("text is None", warm=True, times=3)
    yield "Reaches a tenth", measure("text.endswith('0')", warm=True)

    project.env["EVALVETO_CACHE_DIR"] = str(project.scratch / "another cache")
    project.write("app.py", APP.format(reached="not text", **kind))
    model.reset()
    with subprocess.Popen(RUN, cwd=project.path, env=project.env, stderr=subprocess.DEVNULL) as run:
        while len(model.calls) < 0.9 * SIZE + AT_ONCE:  # so many are under way
            time.sleep(0.005)
        run.send_signal(signal.SIGKILL)
    yield "Reaches no case, after a kill with 90% answered", measure("not text", warm=True)


def main():
    columns = []
    with tempfile.TemporaryDirectory() as folder:
        for name, kind in KINDS.items():
            with closing(Model(lambda call: Answer('{"label": "yes"}', delay=SECONDS))) as model:
                project = Project(Path(folder, name))
                project.env |= model.env
                columns.append(dict(rows(project, model, kind)))
    print(f"| The change | {' | '.join(KINDS)} |\n|---|--:|--:|")
    for row in columns[0]:
        print(f"| {row} | {' | '.join(column[row] for column in columns)} |")


if __name__ == "__main__":
    main()
