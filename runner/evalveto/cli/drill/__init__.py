"""`evalveto drill`."""
