"""Reusing what an earlier run paid for. Only redacted results are stored, and anything doubtful is a miss."""
