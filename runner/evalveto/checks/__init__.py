"""Checks: what an answer must be like."""
