"""GitHub's APIs, and the runner's services."""
