"""The tap for Python. It runs in the app's own interpreter: standard library only, Python 3.9 on.

Every process under the app compiles these modules as it needs them, so they import little, and `typing` never.
"""
