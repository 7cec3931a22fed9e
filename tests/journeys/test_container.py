"""The built image gates a pull request over Banking77's tickets (PolyAI, CC BY 4.0)."""

import csv
import json
from collections import Counter

import pytest

from tests.support.container import image_name, run_image
from tests.support.project import public_data

# Multinomial naive Bayes. The pull request makes it read only a ticket's first words.
CLASSIFIER = """
import csv, math, re
from collections import Counter, defaultdict

WORDS_READ = {words_read}
with open("tickets.csv", newline="", encoding="utf-8") as file:
    ROWS = list(csv.DictReader(file))


def words(text):
    return re.findall("[a-z]+", text.lower())


counts = defaultdict(Counter)
for row in ROWS:
    counts[row["category"]].update(words(row["text"]))
sizes = Counter(row["category"] for row in ROWS)
CLASSES = sorted(counts)
VOCABULARY = set().union(*counts.values())
totals = [counts[name].total() + len(VOCABULARY) for name in CLASSES]
PRIORS = [math.log(sizes[name]) for name in CLASSES]
WEIGHTS = {{
    word: [math.log((counts[name][word] + 1) / total) for name, total in zip(CLASSES, totals)] for word in VOCABULARY
}}


def answer(text):
    scores = list(map(math.fsum, zip(PRIORS, *(WEIGHTS[word] for word in words(text)[:WORDS_READ]))))
    return {{"category": CLASSES[scores.index(max(scores))]}}
"""
CRITICAL = "lost_or_stolen_card"


def predictions(rows, words_read):
    """The same model by scikit-learn, which shares no code with the app or the gate."""
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.naive_bayes import MultinomialNB

    texts = [row["text"] for row in rows]
    counter = CountVectorizer(token_pattern="[a-z]+").fit(texts)
    model = MultinomialNB().fit(counter.transform(texts), [row["category"] for row in rows])
    split = counter.build_analyzer()
    return model.predict(counter.transform([" ".join(split(text)[:words_read]) for text in texts]))


@pytest.mark.component
def test_the_image_gates_real_tickets_as_a_separate_calculation_does(team, project, github):
    image_name()
    data = public_data("banking77/train.csv")
    with data.open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    ids, labels = [f"t{number}" for number in range(len(rows))], [row["category"] for row in rows]
    before, after = (predictions(rows, words_read) == labels for words_read in (1000, 12))
    critical = [label == CRITICAL and bool(right) for label, right in zip(labels, before, strict=True)]
    cases = [
        {"id": id_, "input": row["text"], "tags": [label], "expected": {"category": label}, "critical": is_critical}
        for id_, row, label, is_critical in zip(ids, rows, labels, critical, strict=True)
    ]
    project.write("tickets.csv", data.read_bytes())
    project.write("app.py", CLASSIFIER.format(words_read=1000))
    team.sections = {"thresholds": {"overall_pass_rate": {"maximum_drop_from_baseline": 0.01}}}
    team.suite(cases=cases)
    accepted = project.commit()
    team.accept(accepted)
    team.land()
    project.write("app.py", CLASSIFIER.format(words_read=12))
    job = github.job(pull=team.propose())
    assert (job.workspace / ".git/shallow").exists()

    result = job.run(container=True)

    assert result.code == 1, result.text
    report = json.loads(github.artifacts[0].files["report.json"])
    assert (report["candidate"]["metrics"]["total"], report["baseline"]["commit"]) == (10_003, accepted)
    regressed = [id_ for id_, was, now in zip(ids, before, after, strict=True) if was and not now]
    vetoes = [id_ for id_, vetoing, now in zip(ids, critical, after, strict=True) if vetoing and not now]
    assert len(regressed) > len(vetoes) > 0
    assert (report["regressed"], report["critical_vetoes"]) == (regressed, vetoes)
    moved, sizes = Counter(), Counter(labels)
    for label, was, now in zip(labels, before, after, strict=True):
        moved[label] += int(now) - int(was)
    deltas = {label: moved[label] / size for label, size in sizes.items()}
    assert {name: tag["delta"] for name, tag in report["tags"].items()} == pytest.approx(deltas)

    assert not [id_ for id_ in regressed if f"`{id_}`" not in team.comment]
    assert all(f"`{id_}`" in team.comment.split("**Critical vetoes**")[1].split("\n\n")[0] for id_ in vetoes)
    table = {cells[1].strip(" `"): cells for line in team.comment.split("\n") if len(cells := line.split("|")) >= 7}
    shown = {label: float(table[label][5].replace("−", "-")) for label in deltas}
    assert shown == pytest.approx({label: 100 * delta for label, delta in deltas.items()}, abs=0.051)
    assert json.loads(job.outputs["critical-vetoes"]) == vetoes


@pytest.mark.component
def test_the_image_runs_the_demo_and_has_git_lfs():
    result = run_image(mounts={}, env={}, workdir="/tmp", command=["sh", "-c", "git lfs version && evalveto demo"])
    assert result.code == 0, result.text
    assert "Evals blocked" in result.stdout
