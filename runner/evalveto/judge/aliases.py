"""Telling, from its name alone, a model that can change under that name."""

import re

_PINNED = r"\d{4}-\d\d-\d\d|\d{8}|-\d\d-\d\d$|-\d{3,4}(-|$)|@"
# Anthropic's names without a date were aliases up to 4.5; later ones are fixed versions.
_HOSTED = r"(chat)?gpt-(?!oss)\d|o\d(-|$)|gemini-|claude-(3|[a-z]+-4([-.][0-5])?$)"


def moving_alias(model: str) -> bool:
    """False for a name that says nothing either way, such as a local model's."""
    name = model.lower().rpartition("/")[2]
    return bool(re.search(r"\blatest\b", name) or (re.match(_HOSTED, name) and not re.search(_PINNED, name)))
