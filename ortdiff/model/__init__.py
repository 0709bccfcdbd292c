"""The values that the rest of ortdiff passes around. `results` holds their file format."""
