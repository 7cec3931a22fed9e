"""The time to say how requests with a 20 kB prompt differ: python -m tests.benchmarks.request_changes [CASES]"""

import random
import sys
import tempfile
import time
import uuid
from pathlib import Path

from tests.run.request_changes.test_summary import changed, request
from tests.support.project import Project

RANDOM = random.Random(0)
WORDS = ["".join(RANDOM.choices("abcdefghijklmnopqrst", k=RANDOM.randrange(2, 9))) for _ in range(3000)]


def text(sentences):
    return "".join(" ".join(RANDOM.choices(WORDS, k=11)) + RANDOM.choice([". ", ".\n"]) for _ in range(sentences))


PROMPT = text(300)
WORKLOADS = {
    "one edit": (PROMPT, f"{PROMPT}Be brief."),
    "two edits around the input": (f"{PROMPT}{{input}}", f"Be kind. {PROMPT}{{input}} Be brief."),
    "other documents": (lambda: PROMPT + text(30), lambda: PROMPT + text(30)),
    "one other sentence": (lambda: PROMPT + text(1), lambda: PROMPT + text(1)),
    "an id": (lambda: f"{PROMPT}{uuid.uuid4()}",) * 2,
}


def main(size):
    files = {"prompt.txt": (PROMPT, f"Be kind. {PROMPT}Be brief."), "other.txt": (text(7000), text(7000))}
    with tempfile.TemporaryDirectory() as folder, changed(Project(Path(folder)), files) as make:
        for name, prompts in WORKLOADS.items():
            found = make([], [])
            adding = 0
            for at in range(size):
                older, newer = ([request(prompt)(f"Question {at}")] for prompt in prompts)
                start = time.process_time()
                found.add(f"c{at}", "baseline", older, newer)
                adding += time.process_time() - start
            start = time.process_time()
            lines = found.changes()
            print(f"{name}: {adding:.1f} s to add, {time.process_time() - start:.1f} s to word {len(lines)} lines")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
