"""Which release or setting to recommend."""
