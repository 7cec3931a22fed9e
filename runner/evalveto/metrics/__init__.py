"""Metrics: results in, a number out, which any threshold can name."""
