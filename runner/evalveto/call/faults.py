"""Telling a technical fault, which is worth another try, from the app's own mistake."""

import re
import time
from collections.abc import Collection, Mapping

from evalveto.call.target import CallFailed
from evalveto.formats.results import Fault

LONGEST_WAIT_SECONDS = 120

_NO_MONEY = r"insufficient_quota|credit_balance|spend_limit|usage_limit_exceeded|billing_error"
_NO_MONEY_AS_400 = r"credit balance is too low|reached your specified (workspace )?API usage limits"  # Anthropic's
_BY_CLASS: dict[Fault, set[str]] = {
    "throttled": {"RateLimitError", "ThrottlingException", "TooManyRequests"},
    "unavailable": {"ConnectTimeout"},
    "timeout": {"APITimeoutError", "TimeoutException", "Timeout", "TimeoutError"},
}
_CONNECTION_CLASSES = {"ConnectionError", "APIConnectionError", "NetworkError", "RemoteProtocolError", "gaierror"}
# A command, or an app that wraps its client's error, leaves only text. A bare number could be anything.
_BY_TEXT: dict[Fault, str] = {
    "throttled": (
        r"(?i)too many requests|rate.?limit(ed|.?error|.exceeded|.reached)"
        r"|\b(http|status|code|error)\W{1,3}429\b"
    ),
    "unavailable": (
        r"(?i)\bE(CONNREFUSED|CONNRESET|AI_AGAIN|NOTFOUND)\b|connection (refused|reset)|APIConnectionError"
        r"|bad gateway|service unavailable|overloaded_error|\b(http|status|code|error)\W{1,3}(50[0234]|529)\b"
    ),
}


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds to wait, as the OpenAI and Anthropic SDKs read them. The names are in lower case."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "").strip()):
            return float(value) * unit
    from email.utils import mktime_tz, parsedate_tz

    date = parsedate_tz(headers.get("retry-after", ""))
    return max(0, mktime_tz(date) - time.time()) if date else None


def _kind(message: str, status: int | None, classes: Collection[str]) -> Fault:
    if status == 429:
        return "throttled"
    if status in (401, 402, 403):
        return "refused"
    if status is not None:
        return "unavailable" if status >= 500 or status == 408 else "exception"
    for fault, names in _BY_CLASS.items():
        if not names.isdisjoint(classes):
            return fault
    if not _CONNECTION_CLASSES.isdisjoint(classes):
        return "unavailable"
    return next((fault for fault, pattern in _BY_TEXT.items() if re.search(pattern, message)), "exception")


def classify(
    message: str,
    status: int | None = None,
    headers: Mapping[str, str] = {},
    classes: Collection[str] = (),
    body: str = "",
) -> CallFailed:
    """`classes` names the exception's class, its bases and its causes. `body` is read, and never passed on."""
    fault = _kind(message, status, classes)
    wait = retry_after(headers) if headers else None
    said = f"{message} {body}"
    if fault in ("throttled", "unavailable") and (re.search(_NO_MONEY, said) or (wait or 0) > LONGEST_WAIT_SECONDS):
        fault = "refused"
    if fault == "exception" and re.search(_NO_MONEY_AS_400, said):
        fault = "refused"
    return CallFailed(fault, message, retry_after=wait)
