"""What has happened on a branch since the acceptance: what people approved, and what broke without that."""
