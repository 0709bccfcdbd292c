"""Node targets: scripts and npm projects."""
