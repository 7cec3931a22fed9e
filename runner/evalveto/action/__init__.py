"""The container action: one step of a GitHub workflow."""
