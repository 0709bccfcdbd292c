"""A model as a target: its signature, its inputs, and the scenario that runs it."""
