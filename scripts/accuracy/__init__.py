"""The accuracy benchmark: scenarios whose right answer is known, and three detectors to try on them."""
