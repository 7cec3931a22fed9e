"""What must hold of each part of a suite."""
