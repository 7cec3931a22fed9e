"""Streamed replies of web services."""
