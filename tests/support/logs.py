"""A suite with some topics taken out, and a log that has them all."""

import csv
import json
import random
import re
from collections import Counter


def banking77(folder):
    with (folder / "train.csv").open(newline="", encoding="utf-8") as file:
        return [(row["text"], row["category"]) for row in csv.DictReader(file)]


def xquad(file):
    """A question's topic is its article."""
    articles = json.loads(file.read_bytes())["data"]
    return [(qa["question"], one["title"]) for one in articles for part in one["paragraphs"] for qa in part["qas"]]


def as_lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def drafts_in(project, name="drafts.jsonl"):
    return [json.loads(line) for line in (project.path / name).read_bytes().splitlines()]


def topics_found(project, labelled, seed, *, taken_out, cases_each, count):
    """How many of the missing topics the drafts have, and how many as many requests drawn by chance have."""
    chance = random.Random(seed)
    missing = set(chance.sample(sorted({topic for _, topic in labelled}), taken_out))
    seen, cases, log = Counter(), [], []
    for text, topic in chance.sample(labelled, len(labelled)):
        seen[topic] += 1
        (cases if topic not in missing and seen[topic] <= cases_each else log).append((text, topic))
    project.answers({})
    project.suite([{"input": text, "checks": ["json_only"]} for text, _ in cases])
    project.write("log.jsonl", as_lines({"text": text} for text, _ in log))
    (project.path / "drafts.jsonl").unlink(missing_ok=True)
    result = project.cli("from-logs", "log.jsonl", "--input", "text", "--count", count, "--output", "drafts.jsonl")
    assert result.code == 0, result.text
    lines = [int(re.match(r"From line (\d+)", draft["note"])[1]) for draft in drafts_in(project)]
    assert len(lines) == count
    by_chance = [len(missing & {topic for _, topic in chance.sample(log, count)}) for _ in range(200)]
    return len(missing & {log[line - 1][1] for line in lines}), sum(by_chance) / len(by_chance)
