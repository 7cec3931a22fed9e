"""What frozen and live retrieval add to a run."""
