"""The figures in docs/evidence.md: python -m tests.benchmarks.logs [topics] [speed]"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.logs import banking77, topics_found, xquad
from tests.support.project import EVALVETO, Project

SEEDS = range(200, 210)  # the method was chosen on others
LINES = 1_000_000


def topics(project, data):
    banking = banking77(data / "banking77")
    plans = [("Banking77", banking, 15, each, 30) for each in (2, 5, 10, 20)]
    plans.append(("XQuAD, Russian", xquad(data / "xquad/xquad.ru.json"), 6, 10, 12))
    for name, labelled, out, each, count in plans:
        runs = [topics_found(project, labelled, seed, taken_out=out, cases_each=each, count=count) for seed in SEEDS]
        found, by_chance = zip(*runs, strict=True)
        means = f"mean {statistics.mean(found):.1f}, chance {statistics.mean(by_chance):.1f}"
        print(f"{name}, {each} cases a topic: {list(found)} of {out}; {means}", flush=True)


def speed(project, data):
    chance = random.Random(0)
    english = [text for text, _ in banking77(data / "banking77")]
    texts = english + [text for text, _ in xquad(data / "xquad/xquad.ru.json")]
    project.answers({})
    project.suite([{"input": text, "checks": ["json_only"]} for text in chance.sample(english, 620)])
    forms = {
        "text": lambda text: text,
        "messages": lambda text: [{"role": "system", "content": "Be kind."}, {"role": "user", "content": text}],
    }
    for key, form in forms.items():
        with (project.path / "log.jsonl").open("w", encoding="utf-8") as log:
            for number in range(LINES):
                row = {"id": number, "time": "2030-01-02T03:04:05Z", key: form(f"{chance.choice(texts)} #{number}")}
                print(json.dumps(row, ensure_ascii=False), file=log)
        command = [*EVALVETO, "from-logs", "log.jsonl", "--input", key, "--count", "30", "--output", f"{key}.jsonl"]
        process = subprocess.Popen(command, cwd=project.path, env=project.env, stdout=subprocess.DEVNULL)
        _, status, used = os.wait4(process.pid, 0)
        assert status == 0
        print(f"{LINES:,} lines of {key}: {used.ru_utime + used.ru_stime:.0f} s, {used.ru_maxrss / 1000:.0f} MB")


if __name__ == "__main__":
    for part in (topics, speed):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder:
                part(Project(Path(folder)), Path(os.environ["EVALVETO_TEST_DATA"]))
