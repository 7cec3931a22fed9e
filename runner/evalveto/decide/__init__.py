"""Deciding: a comparison and its rules in, a verdict out. Pure."""
