"""What the runner is told of an exception."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from .tools import ToolError

_FOLDER = Path(__file__).parent


class EntryError(Exception):
    """The entry point, its input or its answer has a form that can't be used. The words are ours alone."""


class PatchError(Exception):
    """A function can't be patched, or was called where no script can answer. The words are ours alone."""


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is None:
            return
        yield error
        error = _first_member(error) or error.__cause__ or error.__context__


def _first_member(error: BaseException) -> BaseException | None:
    """Of an exception group, as a task group raises. Its own text says only how many there are."""
    return error.exceptions[0] if type(error).__name__.endswith("ExceptionGroup") else None  # type: ignore[attr-defined]


def describe(error: BaseException, root: str) -> dict[str, Any]:
    """The facts from which the runner tells throttling and outages from the app's own mistakes."""
    while member := _first_member(error):
        error = member
    facts: dict[str, Any] = {"kind": type(error).__name__, "message": str(error), "names": [], "headers": {}}
    frame = error.__traceback__
    while frame:
        if (file := Path(frame.tb_frame.f_code.co_filename)).is_relative_to(root) and _FOLDER not in file.parents:
            facts["place"] = f"{file.relative_to(root)}:{frame.tb_lineno}"
        # The innermost frame decides. The worker's other functions may call the app's compiled code.
        own = ("load", "_load_file", "find_spec", "plain", "_simpler", "__getattr__")
        facts["ours"] = file.parent == _FOLDER and frame.tb_frame.f_code.co_name in own
        frame = frame.tb_next
    if isinstance(error, (EntryError, PatchError)):
        return facts | {"ours": True}
    if isinstance(error, ImportError):
        facts["missing"] = error.name or ""
    for cause in _causes(error):
        if isinstance(cause, ToolError) and "APIConnectionError" in facts["names"]:
            break  # the model's API failed while the app was handling this
        facts["names"] += (classes := [kind.__name__ for kind in type(cause).__mro__])
        if not {"HTTPException", "APIException"}.intersection(classes):  # a web framework's: the app's own answer
            _note_reply(cause, facts)
    return facts


def _note_reply(error: BaseException, facts: dict[str, Any]) -> None:
    """What a client's error holds of the provider's reply."""
    response = getattr(error, "response", None)
    holders = [error, response]
    statuses = [getattr(holder, name, None) for holder in holders for name in ("status_code", "status")]
    headers = [getattr(holder, "headers", None) for holder in holders]
    codes = [getattr(error, "type", None)]
    if hasattr(error, "response") or hasattr(error, "body"):  # any error may have a `code`
        codes.append(getattr(error, "code", None))
    if isinstance(response, dict) and isinstance(response.get("Error"), dict):  # botocore's
        about = response.get("ResponseMetadata", {})
        statuses += [response.get("originalStatusCode"), about.get("HTTPStatusCode")]  # the model's, then Bedrock's
        headers.append(about.get("HTTPHeaders"))
        codes.append(response["Error"].get("Code"))
    facts["names"] += [code for code in codes if isinstance(code, str)]
    for status in (*statuses, *codes):
        if isinstance(status, int) and 400 <= status < 600:
            facts.setdefault("status", status)
    for found in headers:
        if found is not None and hasattr(found, "items"):
            facts["headers"].update({str(k).lower(): str(v) for k, v in found.items() if "retry" in str(k).lower()})
    # The reply's body, where it has been read: httpx and requests leave a spent quota out of their message.
    if isinstance(body := getattr(response, "_content", None), bytes):
        facts.setdefault("body", body[:2000].decode(errors="replace"))
