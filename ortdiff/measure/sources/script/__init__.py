"""An unmodified Python script: a worker whose phases, short loops and end are seen to."""
