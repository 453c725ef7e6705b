"""Caches and traffic simulated token by token: the independent truth that the formulas
are tested on.
"""
