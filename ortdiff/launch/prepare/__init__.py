"""Makes a source file or a project ready to run on one build, outside the user's folders."""
