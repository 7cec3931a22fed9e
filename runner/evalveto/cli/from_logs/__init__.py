"""`evalveto from-logs`: what real requests ask that the suite does not."""
