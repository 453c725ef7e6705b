"""Fewer cases than every combination, where two choices do not bear on each other."""

from itertools import cycle, islice


def in_turn(*choices):
    """Each value of the longest choice once, with the others' values taking turns."""
    longest = max(map(len, choices))
    return list(islice(zip(*map(cycle, choices), strict=False), longest))
