"""From what the user names to cells, and from a cell to the command that starts it."""
