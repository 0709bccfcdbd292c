"""The settings that can be an axis of the matrix: one table, and what reads and applies it."""
