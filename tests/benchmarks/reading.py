"""The figures in docs/evidence.md: python -m tests.benchmarks.reading [CASES]...

A classifier with 77 classes, one tag for each, whose candidate gets one case in 40 wrong.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

from tests.support.browser import chromium
from tests.support.project import Project

CLASSES = [
    f"{topic}_problem_of_kind_{n}"
    for topic in ("card", "cash", "fee", "login", "pin", "rate", "top_up")
    for n in range(11)
]
APP = """
    import json

    def answer(text):
        number = int(text.split()[1])
        slip = (1 + number % 3) * ({wrong} and number % 40 == 0)
        return json.dumps({{"intent": {classes}[(number + slip) % 77], "summary": "The customer wrote: " + text}})
"""


def timed(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def classifier(scratch, size):
    project = Project(scratch)
    cases = [
        {"id": f"c{n}", "input": f"Ticket {n} asks where my card is", "tags": [label], "expected": {"intent": label}}
        for n in range(size)
        for label in [CLASSES[n % 77]]
    ]
    checks = {"default_checks": ["json_only", "expected_fields"], "label_fields": ["intent"]}
    project.suite(cases, suite=checks, report={"include_raw_outputs": True})
    project.write("app.py", APP.format(wrong=False, classes=CLASSES))
    project.commit()
    project.write("app.py", APP.format(wrong=True, classes=CLASSES))
    return project


def measure(scratch, size):
    project, page = classifier(scratch, size), scratch / "page.html"
    run = timed(project.cli, "run", "--baseline", "HEAD")
    show = timed(project.cli, "show", "reports/latest.json", "--html", page)
    with chromium() as browser:
        opened = browser(page)  # the browser's own start is not the page's
        opening, key = timed(opened.reload), timed(opened.press, "/", *"ticket") / 7
    print(f"{size:,} cases: run {run:.1f} s, page {show:.1f} s ({show / run:.2f} of the run)")
    print(f"  {page.stat().st_size / 1e6:.1f} MB, opens in {opening:.2f} s, {key * 1000:.0f} ms for a key of a search")
    drill = timed(project.cli, "drill", "--output", scratch / "drill.json")
    trials = sum(len(found["trials"]) for found in json.loads((scratch / "drill.json").read_bytes())["drills"])
    print(f"  drill {drill:.1f} s ({drill / run:.1f} times the run), {trials} trials")


if __name__ == "__main__":
    for cases in map(int, sys.argv[1:] or ["100", "10000"]):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), cases)
