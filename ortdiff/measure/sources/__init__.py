"""The kinds of target that can be recorded. `base` has the interface that each implements."""
