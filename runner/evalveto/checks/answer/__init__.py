"""Checks on an answer's text and fields."""
