"""`evalveto review`: going through a run's disputed cases, and writing what a person decides."""
