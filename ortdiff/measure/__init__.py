"""Runs one cell: starts and supervises its children, and samples them into traces."""
