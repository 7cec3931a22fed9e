"""How setting a side up fails."""


class SetupFailed(Exception):
    """A side can't be installed. The text ends with the installer's last lines, not yet redacted."""
