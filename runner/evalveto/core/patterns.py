"""Regular expressions that users write."""

import re


def user_pattern(pattern: str, name: str, flags: int = 0) -> re.Pattern[str]:
    """Raises ValueError, whichever of its several exceptions `re` refuses it with."""
    try:
        return re.compile(pattern, flags)
    except (re.error, ValueError, OverflowError, RecursionError) as error:
        raise ValueError(f"`{name}` is not a valid regular expression: {error}") from None
