"""Code that runs inside the target, and the protocol that it speaks with ortdiff."""
