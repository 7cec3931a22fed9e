"""What a change did to the suite, and what of that may loosen the gate."""
