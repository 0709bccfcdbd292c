"""An unmodified Python script: a worker whose phases and end are seen to."""
