"""Spreadsheets as case files."""
