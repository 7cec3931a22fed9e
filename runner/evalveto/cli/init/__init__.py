"""`evalveto init`."""
