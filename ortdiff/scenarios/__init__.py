"""The built-in scenarios and their models."""
