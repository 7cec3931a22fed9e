"""What an agent did: reading traces in the usual formats, ordering their steps, and comparing calls. Pure."""
