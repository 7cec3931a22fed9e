"""The example application: a support-ticket router."""
