"""A process that was already running, which is only ever read."""
