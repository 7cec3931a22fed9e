"""`evalveto freeze`."""
