"""Comparing the two sides. Pure: results in, a comparison out."""
