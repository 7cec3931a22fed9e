"""`evalveto drill`: break the passing answers one way at a time, and see whether the gate notices."""
