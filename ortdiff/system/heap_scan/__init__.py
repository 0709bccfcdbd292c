"""Reads the glibc heap of a paused process from outside, to find the blocks that nothing points to."""
