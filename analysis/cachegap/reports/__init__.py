"""What each command prints: a readable report, or the same figures as JSON."""
