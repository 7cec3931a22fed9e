"""What model APIs send and answer, read into one form."""
