"""Measures the summaries in `data/`. `make ensemble` runs it; no wheel has it."""
