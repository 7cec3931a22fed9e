"""`evalveto demo`."""
