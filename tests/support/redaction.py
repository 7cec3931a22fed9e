"""How much of the public data sets the redactor removes; shared by the tests and the benchmark."""

import csv
import json
from collections import Counter

from evalveto.redact.redactor import Redactor

KINDS = ["EMAIL_ADDRESS", "CREDIT_CARD", "IBAN_CODE", "US_SSN", "IP_ADDRESS", "PHONE_NUMBER"]


def removed_spans(folder):
    """For each label: how many spans have every letter and digit inside a finding, and how many there are."""
    redactor, removed, total = Redactor(), Counter(), Counter()
    for row in json.loads((folder / "synth_dataset_v2.json").read_bytes()):
        text = row["full_text"]
        hidden = {position for found in redactor.findings(text) for position in range(found.start, found.end)}
        for span in row["spans"]:
            positions = range(span["start_position"], span["end_position"])
            total[span["entity_type"]] += 1
            removed[span["entity_type"]] += all(at in hidden or not text[at].isalnum() for at in positions)
    return {kind: (removed[kind], total[kind]) for kind in total}


def banking_texts(folder):
    with (folder / "train.csv").open(newline="", encoding="utf-8") as file:
        return [row["text"] for row in csv.DictReader(file)]
