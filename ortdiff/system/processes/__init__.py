"""Child processes that never outlive ortdiff."""
