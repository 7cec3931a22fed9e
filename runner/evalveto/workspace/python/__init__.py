"""A side's Python environment."""
