"""Parses arguments, calls a workflow and renders it. The only code that prints or picks an exit code."""
