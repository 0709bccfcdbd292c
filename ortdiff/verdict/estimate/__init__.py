"""How fast each series grows, and how sure that is."""
