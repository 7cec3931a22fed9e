"""The help desk of an imaginary bicycle shop."""
