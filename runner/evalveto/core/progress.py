"""How a run tells of its progress. It never prints: whoever starts it says who listens."""


class Progress:
    """This one ignores every event."""

    def begin(self, doing: str, total: int = 0) -> None:
        """A stage begins, which ends the one before it. `total` is 0 where its steps can't be counted."""

    def advance(self) -> None:
        """One step of the stage is done."""

    def end(self) -> None:
        """No stage is under way."""
