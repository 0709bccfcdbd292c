"""The source for every target. Each is a program, with an agent in each of its processes."""
