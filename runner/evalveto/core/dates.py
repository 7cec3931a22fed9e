"""The date by which quarantines, fixtures and reviews run out."""

from datetime import UTC, date, datetime


def today() -> date:
    """In UTC, so that a developer's machine and CI agree."""
    return datetime.now(UTC).date()
