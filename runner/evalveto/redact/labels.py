"""The names under which a suite's classes are published."""

from evalveto.suite.model import Suite


class Labels:
    """A class that is private data, such as an address to route to, goes by its place among its field's classes.

    A placeholder wouldn't do: scores count by name, so it must be the same in every shard and in the cache.
    """

    def __init__(self, suite: Suite) -> None:
        self._names: dict[tuple[str, str], str] = {}
        for field, labels in suite.classes.items():
            for number, label in enumerate(sorted(labels), 1):
                has_threshold = any(name.startswith(f"{field}.{label}.") for name in suite.config.thresholds)
                if not has_threshold and suite.redactor.value({field: label}) != {field: label}:
                    self._names[field, label] = f"(private class {number})"

    def published(self, labels: dict[str, str] | None) -> dict[str, str] | None:
        if not (labels and self._names):
            return labels
        return {field: self._names.get((field, label), label) for field, label in labels.items()}
