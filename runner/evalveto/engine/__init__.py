"""One run from end to end: it wires the stages together."""
