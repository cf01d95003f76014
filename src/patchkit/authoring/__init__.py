"""Turning diffs and hand edits into patches."""
