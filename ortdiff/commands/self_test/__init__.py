"""`ortdiff doctor --self-test`: whether each meter of this machine reads a known leak, and a clean loop."""
