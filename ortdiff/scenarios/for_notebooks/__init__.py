"""What a notebook needs of IPython. This runs in the environment under test."""
