"""One module for each HTTP library. Each patches the last step before the network."""
