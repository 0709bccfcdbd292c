"""The programs that become repro.py. They run without ortdiff, on Python 3.8 or later."""
