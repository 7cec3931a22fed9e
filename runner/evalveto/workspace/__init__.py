"""Each side as its own version: its checkout, its dependencies and its variables."""
