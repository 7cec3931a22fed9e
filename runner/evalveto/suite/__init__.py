"""Loading a suite: everything that can be wrong with it is said here, before any call."""
