"""One run from end to end, for the action and the command line alike."""
