"""What each command does, from a request to a saved result."""
