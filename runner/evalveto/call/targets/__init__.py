"""The ways to call an app, a judge or a check."""
