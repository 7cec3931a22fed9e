"""Checks that read a JSON Schema."""
