"""Showing a report: as Markdown, in a terminal, as a page. Pure, and from the redacted report alone."""
