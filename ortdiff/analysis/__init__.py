"""Pure functions from traces to verdicts, and from cells to transitions."""
