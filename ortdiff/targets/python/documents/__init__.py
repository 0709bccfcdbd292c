"""Notebooks and Markdown files, which are turned into scripts that keep their line numbers."""
