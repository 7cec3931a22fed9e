"""`evalveto calibrate`."""
