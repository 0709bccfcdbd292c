"""The data model and its versioned file."""
