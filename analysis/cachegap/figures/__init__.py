"""Figures. Each function draws a table on an `Axes` and computes nothing."""
