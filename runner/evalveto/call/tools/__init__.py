"""Scripted tools."""
