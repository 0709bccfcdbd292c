"""Python targets: scripts, scenarios, notebooks and projects."""
