"""The app's requests to its model: watching them, and sharing their replies."""
