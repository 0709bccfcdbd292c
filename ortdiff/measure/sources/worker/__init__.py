"""A scenario, a model or a script, in a Python process that has our agent in it."""
