"""The result file: its format, its conversion to and from the model, and what may be shown of it."""
