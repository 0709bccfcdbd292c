"""From a target and a build to a `Launch`: a command, its variables and its folder."""
