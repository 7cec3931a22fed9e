"""Clients for GitHub and its runner. They carry text and bytes, and know nothing about verdicts."""
