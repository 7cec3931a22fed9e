"""The record of a suite's last run: the redacted inputs, answers and requests that its report doesn't publish."""
