"""Runs targets and records them. One recorder drives every kind of source."""
