"""The detectors. Each finds stretches of text, or parts of a value, to hide."""
