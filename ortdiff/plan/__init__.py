"""Turns a target, flags and a matrix file into a validated list of cells."""
