"""Calling the app, or a judge: targets, retries and the limit on calls at once."""
