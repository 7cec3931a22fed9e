"""Python's typed values as JSON."""

from __future__ import annotations

from collections.abc import Mapping, Set
from pathlib import PurePath
from typing import Any


def plain(value: Any) -> Any:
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
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, decimal.Decimal):
        return int(value) if value.is_finite() and value == value.to_integral_value() else float(value)
    if isinstance(value, (uuid.UUID, PurePath)):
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
    raise TypeError(f"it returned a {kind.__name__}, which is neither text nor a JSON value")


def with_plain_keys(value: Any) -> Any:
    """json asks `plain` about values only."""
    if isinstance(value, dict):
        return {with_plain_keys(key): with_plain_keys(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return tuple(map(with_plain_keys, value))
    return value if value is None or isinstance(value, (str, int, float)) else with_plain_keys(plain(value))
