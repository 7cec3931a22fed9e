"""Copied into an imported suite, to call code that was written for promptfoo."""
