"""A judge that needs no key: a small natural-language-inference model asks whether the input entails the answer.

It reads English only, and it doesn't read the rubric: entailment is the one thing that it can grade.
"""

import re
import threading
from functools import cache
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

WINDOW, STEP = 400, 300  # in tokens; the model takes 512, with the claim
one_at_a_time = threading.Lock()


@cache
def load(name: str) -> tuple[Any, Any]:
    return AutoTokenizer.from_pretrained(name), AutoModelForSequenceClassification.from_pretrained(name).eval()


def windows(tokenizer: Any, source: str) -> list[str]:
    tokens = tokenizer(source, add_special_tokens=False, verbose=False)["input_ids"]
    starts = range(0, max(1, len(tokens) - WINDOW + STEP), STEP)
    return [tokenizer.decode(tokens[start : start + WINDOW]) for start in starts]


def entailment(name: str, source: str, claim: str) -> float:
    """The highest chance, over the source's windows, that it entails the claim."""
    tokenizer, model = load(name)
    chances = []
    for window in windows(tokenizer, source):
        with torch.inference_mode():
            logits = model(**tokenizer(window, claim, truncation=True, return_tensors="pt")).logits[0]
        chances.append(logits.softmax(0)[model.config.label2id["entailment"]].item())
    return max(chances)


def grounded(question: dict[str, Any], params: dict[str, Any]) -> dict[str, Any]:
    """An answer is as grounded as its least supported sentence."""
    claims = [claim for claim in re.split(r"(?<=[.!?])\s+", question["output"].strip()) if claim]
    if not claims:
        return {"score": 0, "reason": "The answer is empty."}
    with one_at_a_time:
        chances = [entailment(params["model"], question["input"], claim) for claim in claims]
    weakest = min(chances)
    reason = (
        f"The least supported sentence is number {chances.index(weakest) + 1}, with an entailment of {weakest:.2f}."
    )
    return {"score": int(weakest >= params["threshold"]), "reason": reason}
