"""Telling a technical fault, which is worth another try, from the app's own mistake.

A status or the name of an error decides. Text is read for one of those only in the forms that HTTP clients write.
"""

import re
import time
from collections.abc import Collection, Mapping
from typing import Any

from evalveto.call.targets.base import CallFailed
from evalveto.core.patterns import compiled
from evalveto.core.values import as_text, lookup
from evalveto.core.wording import citing
from evalveto.formats.results import Fault

LONGEST_WAIT_SECONDS = 120

_NO_MONEY = r"insufficient_quota|credit_balance|spend_limit|usage_limit_exceeded|billing_error"
# Anthropic's spent quota and Gemini's bad key come as a 400.
_REFUSED_AS_400 = (
    r"credit balance is too low|reached your specified (workspace )?API usage limits|API key not valid|API_KEY_INVALID"
)
# Bedrock reports this as an error of the model's service, but it is what the model made of the app's prompt and tools.
_BAD_TOOL_CALL = "invalid sequence as part of ToolUse"
# Exception classes, and the codes that stand for a status inside a stream. The first that matches decides.
_BY_NAME: list[tuple[Fault, str]] = [
    ("throttled", "RateLimitError|[Tt]hrottlingException|TooManyRequests|rate_limit_error|rate_limit_exceeded"),
    ("throttled", "too_many_requests|slow_down|RESOURCE_EXHAUSTED"),
    ("unavailable", "ConnectTimeout|ConnectTimeoutError|ConnectionTimeoutError"),
    ("timeout", "API(Connection)?TimeoutError|TimeoutException|(Read)?Timeout(Error)?|AbortError"),
    ("timeout", "[Mm]odelTimeoutException"),
    ("unavailable", "(API|Client|Endpoint)?ConnectionError|Connection(Closed|Refused|Reset)Error|ConnectError"),
    ("unavailable", "NetworkError|RemoteProtocolError|ServerDisconnectedError|RemoteDisconnected|SocketError|gaierror"),
    ("unavailable", "IncompleteRead|ChunkedEncodingError|ClientPayloadError"),
    ("unavailable", "(server|api|overloaded)_error|([Ss]erviceUnavailable|[Ii]nternalServer)Exception"),
    ("unavailable", "[Mm]odel(Stream)?ErrorException|ModelNotReadyException|MidStreamFallbackError"),
    ("unavailable", "timeout_error|server_is_overloaded|insufficient_system_resource|UNAVAILABLE|INTERNAL"),
    ("refused", "(AccessDenied|UnrecognizedClient|ExpiredToken)Exception|insufficient_quota"),
    ("refused", "(authentication|permission|billing)_error"),
]
_BY_PHRASE: list[tuple[Fault, str]] = [
    ("throttled", r"(?i)too many requests|\brate.?limit(ed|.?error|.exceeded|.reached)"),
    ("unavailable", r"\bE(CONNREFUSED|CONNRESET|AI_AGAIN|NOTFOUND|TIMEDOUT)\b|APIConnectionError|overloaded_error"),
    (
        "unavailable",
        r"(?i)connection (refused|reset)|bad gateway|other side closed|'server_error'|the server had an error",
    ),
]
_STATUS = r"([45]\d\d)\b"
# The surest first. "Product code 500" and "order status 503" are none of these.
_STATUS_FORMS = [
    rf"(?m)^[ \t]+(?:status|statusCode|httpStatusCode): {_STATUS}",  # a property, as Node prints an error
    rf"(?i)\bHTTP(?:/[\d.]+|.?Error)?\W{{1,3}}{_STATUS}",
    rf"\bError code: {_STATUS}",
    rf"(?:API|APIStatus|Authentication|PermissionDenied|Client|Response|Unavailable|Server)Error: {_STATUS}",
    rf"(?im)(?:^|[^\w\s]\s*|\b(?:with|returned|got|received|response|http|error|failed|unexpected|bad|api) )"
    rf"status(?:.?code)?\W{{1,3}}{_STATUS}",
    rf"(?i)\b{_STATUS}\W{{1,3}}(?:(?:internal )?server error|client error|service unavailable|gateway time)",
]
# A slip of the app's code. Its text is data, such as a key or a model's answer, and says nothing of a provider.
_SLIP = (
    r"\b(Key|Index|Lookup|Value|Type|Attribute|Assertion|Name|Syntax|Reference|Range|JSONDecode|Validation"
    r"|FileNotFound|ZeroDivision)Error\b"
)
# The line on which Python or Node names an exception, or its cause.
_RAISED = (
    r"(?m)^(?P<cause>[ \t]+\[?cause\]?: )?(?:\w+\.)*"
    r"(?P<name>\w*(?:Error|Exception|Timeout|Disconnected|IncompleteRead))"
    r"(?: \[(?P<code>\w+)\])?(?::|$)(?: An error occurred \((?P<aws_code>\w+)\))?"
)
_LAST_TRACEBACK = re.compile(r"(?s).*(?<!exception:\n\n)(?<!occurred:\n\n)^Traceback \(most recent call last\)", re.M)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds to wait, as the OpenAI and Anthropic SDKs read them. The names are in lower case."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "").strip()):
            return float(value) * unit
    from email.utils import mktime_tz, parsedate_tz

    date = parsedate_tz(headers.get("retry-after", ""))
    return max(0, mktime_tz(date) - time.time()) if date else None


def _by_status(status: int, text: str) -> Fault:
    if status == 429:
        return "throttled"
    if status in (401, 402, 403) or (status == 400 and re.search(_REFUSED_AS_400, text)):
        return "refused"
    return "unavailable" if status >= 500 or status == 408 else "exception"


def _kind(text: str, status: int | None, names: Collection[str]) -> Fault:
    if _BAD_TOOL_CALL in text:
        return "exception"
    if status is not None and status != 424:  # a failed dependency: the error's name says whose
        return _by_status(status, text)
    for fault, pattern in _BY_NAME:
        if any(re.fullmatch(pattern, name) for name in names):
            return fault
    is_slip = any(map(compiled(_SLIP).fullmatch, names))
    if status or (is_slip and "fetch failed" not in text):  # Node raises that as a TypeError
        return "exception"
    if written := next(filter(None, (re.search(form, text) for form in _STATUS_FORMS)), None):
        return _by_status(int(written[1]), text)
    by_phrase = (fault for fault, pattern in _BY_PHRASE if re.search(pattern, text))
    return next(by_phrase, _by_status(400, text))


def classify(
    message: str,
    status: int | None = None,
    headers: Mapping[str, str] = {},
    names: Collection[str] = (),
    evidence: str | None = None,
) -> CallFailed:
    """`names` are the error's classes and codes, and its causes'. `evidence` is read in the message's place."""
    text = message if evidence is None else evidence
    fault = _kind(text, status, names)
    wait = retry_after(headers) if headers else None
    if fault in ("throttled", "unavailable") and (re.search(_NO_MONEY, text) or (wait or 0) > LONGEST_WAIT_SECONDS):
        fault = "refused"
    return CallFailed(fault, message, retry_after=wait)


def classify_log(message: str, log: str) -> CallFailed:
    """Of a command that failed. Where an exception ended it, what it logged before says nothing of why."""
    if traceback := _LAST_TRACEBACK.match(log):
        log = re.sub(r"(?m)^ .*\n", "", log[traceback.end() :])  # without the lines of source code
    elif starts := [raised.start() for raised in compiled(_RAISED).finditer(log) if not raised["cause"]]:
        log = log[starts[-1] :]
    names = [
        name for raised in compiled(_RAISED).finditer(log) for name in raised.group("name", "code", "aws_code") if name
    ]
    return classify(message, names=names, evidence=log)


def classify_reply(status: int, headers: Mapping[str, str], body: str) -> CallFailed:
    """Of an HTTP reply that isn't 2xx. A service answers 500 for its own slips too, and may say so."""
    message = citing(f"HTTP {status}", body)
    if status == 500 and compiled(_SLIP).search(body):
        return CallFailed("exception", message)
    return classify(message, status, headers)


def classify_error(message: str, error: Any) -> CallFailed:
    """Of an error object: a model's, or one inside a 2xx reply, as streams and some gateways send it."""
    codes = [lookup(error, key) for key in ("status", "code", "type")]
    status = next((int(code) for code in codes if re.fullmatch("[45][0-9][0-9]", str(code))), None)
    return classify(citing(message, as_text(error)), status, names=[code for code in codes if isinstance(code, str)])
