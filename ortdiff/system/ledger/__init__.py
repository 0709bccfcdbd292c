"""Reads the probe's ledger from outside. Import its modules late, since they need numpy."""
