"""Routes one support ticket: by a model when an endpoint is configured, otherwise by offline rules."""

import json
import os
import urllib.request
from pathlib import Path
from typing import Any

from app import rules

OFFLINE_MODEL = "offline-rules"
DEFAULT_MODEL = "gpt-5.4-mini-2026-03-17"
PROMPT = Path(__file__).with_name("prompt.md").read_text(encoding="utf-8")


def route(ticket: str, params: dict[str, Any] | None = None) -> dict[str, Any]:
    """The answer as text, beside the name of what gave it."""
    if os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_KEY"):
        return ask_model(ticket, params or {})
    answer = json.dumps(rules.decide(ticket), ensure_ascii=False)
    return {"answer": answer, "model": OFFLINE_MODEL}


def ask_model(ticket: str, params: dict[str, Any]) -> dict[str, Any]:
    """Errors are left to rise: evalveto retries throttling and outages, and counts the rest."""
    base_url = os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1"
    body = {
        "model": os.environ.get("OPENAI_MODEL") or DEFAULT_MODEL,
        "messages": [{"role": "system", "content": PROMPT}, {"role": "user", "content": ticket}],
    } | params
    request = urllib.request.Request(
        f"{base_url.rstrip('/')}/chat/completions", json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    if key := os.environ.get("OPENAI_API_KEY"):
        request.add_unredirected_header("Authorization", f"Bearer {key}")
    with urllib.request.urlopen(request, timeout=120) as response:
        reply = json.load(response)
    answer = reply["choices"][0]["message"].get("content") or ""
    return {"answer": answer, "model": reply.get("model"), "usage": reply.get("usage")}
