"""Execution providers: what each is, how users name one, and whether this machine can run it."""
