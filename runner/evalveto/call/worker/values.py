"""Python's typed values as JSON."""

from __future__ import annotations

import contextlib
import math
import re
from collections import deque
from collections.abc import AsyncIterator, Iterator, Mapping, Set
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

_DEEPEST = 100  # as the runner's limit, which this process can't import


def plain(value: Any, route: tuple[Any, ...] = ()) -> Any:
    """`route` is where it stands in the answer."""
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"it returned {float(value)}{_at(route)}, which JSON has no number for; use None there")
    if value is None or isinstance(value, (str, int, float)):
        return value
    if len(route) > _DEEPEST:
        raise ValueError(f"it returned a value that holds itself, or is nested more than {_DEEPEST} levels deep")
    if isinstance(value, dict):
        return {plain(key, route): plain(item, (*route, str(key))) for key, item in value.items()}
    if isinstance(value, (list, tuple, deque)) and not hasattr(value, "_asdict"):
        return [plain(item, (*route, at)) for at, item in enumerate(value)]
    return plain(_simpler(value, route), route)


class _Fields(dict):  # type: ignore[type-arg]
    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def with_attributes(value: Any) -> Any:
    """JSON in the place of an app's own object: `refund.id` works as well as `refund["id"]`."""
    if isinstance(value, dict):
        return _Fields({key: with_attributes(item) for key, item in value.items()})
    return list(map(with_attributes, value)) if isinstance(value, list) else value


def _at(route: tuple[Any, ...]) -> str:
    """A key that doesn't look like a field's name may be someone's data, and is shown as `*`."""
    steps = (
        f"[{step}]"
        if isinstance(step, int)
        else f".{step}"
        if re.fullmatch(r"[a-z_][A-Za-z_]{0,39}\d?", step)
        else ".*"
        for step in route
    )
    return f" at `{''.join(steps).lstrip('.')}`" if route else ""


def _simpler(value: Any, route: tuple[Any, ...]) -> Any:
    """A step towards JSON: apps often return their SDK's or their own typed objects."""
    import dataclasses
    import datetime
    import decimal
    import enum
    import uuid

    kind = type(value)
    if hasattr(value, "model_dump"):
        # Aliases are a model's names in JSON. These libraries' users know their objects by the fields' own names.
        options = {} if kind.__module__.startswith(("google.", "llama_index.")) else {"by_alias": True}
        try:
            return value.model_dump(mode="json", **options)
        except ValueError:  # a field holds what pydantic can't write, such as a numpy number
            return value.model_dump(**options)
    if hasattr(kind, "__fields__") and hasattr(kind, "dict"):  # pydantic 1
        return value.dict(by_alias=True)
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
    if isinstance(value, tuple):
        return value._asdict()  # type: ignore[attr-defined]
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if isinstance(value, (bytes, bytearray)):
        with contextlib.suppress(UnicodeDecodeError):
            return value.decode()
        raise ValueError(f"it returned bytes{_at(route)} that are not UTF-8 text")
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, decimal.Decimal):
        return int(value) if value.is_finite() and value == value.to_integral_value() else float(value)
    if isinstance(value, (uuid.UUID, PurePath)) or hasattr(kind, "unicode_string"):  # or one of pydantic's URLs
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        return sorted(value, key=lambda item: (0, item) if isinstance(item, (int, float)) else (1, str(item)))
    if hasattr(kind, "to_dict") and hasattr(kind, "columns"):  # a pandas table
        return value.to_dict("records")
    if hasattr(kind, "tolist"):  # numpy's numbers and arrays, and what imitates them
        letter = getattr(getattr(value, "dtype", None), "kind", None)
        if letter not in ("f", "M"):
            return value.tolist()
        # tolist would turn a float32's 0.1 into 0.10000000149, and a time into a count of nanoseconds.
        return list(value) if value.ndim else float(str(value)) if letter == "f" else str(value)
    what = f"it returned a {kind.__name__}{_at(route)}"
    if isinstance(value, (Iterator, AsyncIterator)):
        raise TypeError(f'{what}; return the whole answer instead, such as "".join(pieces) or a list')
    raise TypeError(f"{what}, which is neither text nor a JSON value")
