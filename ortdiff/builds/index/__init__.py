"""Which builds exist: package indexes, and the wheels that they list."""
