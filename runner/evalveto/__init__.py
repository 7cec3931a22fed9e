"""A regression gate for LLM applications."""

__version__ = "0.2.0"
