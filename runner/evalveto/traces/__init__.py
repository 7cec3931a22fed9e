"""What an agent did: reading traces in the usual formats, and the rules of a verifier contract. Pure."""
