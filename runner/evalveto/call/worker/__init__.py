"""Runs one Python function under the app's own interpreter. Standard library only, Python 3.9 on."""
