"""Grading an observation: every check of its case runs, so two faults show as two."""
