"""Caches and traffic simulated token by token, to test the formulas against."""
