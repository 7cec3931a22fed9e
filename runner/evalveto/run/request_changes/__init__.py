"""How the candidate's requests to the model differ from the older side's, in words that may be published."""

from evalveto.run.request_changes.summary import RequestChanges

__all__ = ["RequestChanges"]
