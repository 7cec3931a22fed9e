"""A JavaScript project, as its files describe it."""
