"""The scenario that a model target becomes. These files run in the environment under test."""
