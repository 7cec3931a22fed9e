"""A suite's history, for a terminal, a job's summary and a page."""
