"""The only way out for results: each attempt is scrubbed as it is graded, and the report is made here."""
