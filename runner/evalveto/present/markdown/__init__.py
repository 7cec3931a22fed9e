"""The comment and the job summary."""
