"""Scenario files. They are never imported here: each is copied beside its model and run in a child."""
