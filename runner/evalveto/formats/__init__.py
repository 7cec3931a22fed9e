"""Everything that users write or store: the config, cases, results, the report."""
