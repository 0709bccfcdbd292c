"""`--export-repro`: a folder that shows one cell's growth with no ortdiff installed."""
