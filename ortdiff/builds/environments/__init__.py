"""Installs builds, and caches an environment for each."""
