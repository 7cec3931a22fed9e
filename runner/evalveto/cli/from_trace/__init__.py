"""`evalveto from-trace`."""
