"""Parses arguments, calls a command and shows its result. Nothing else prints or picks an exit code."""
