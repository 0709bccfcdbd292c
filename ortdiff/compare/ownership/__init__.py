"""Whose leak it is, and the evidence for that."""
