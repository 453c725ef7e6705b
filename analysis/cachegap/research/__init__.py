"""What the chapters compare with: the posts, the ensemble, and earlier periods."""
