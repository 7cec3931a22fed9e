"""Users' files into values, with a line and a cause for every fault."""
