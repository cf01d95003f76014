"""The part of `probe` that runs on the target: reading a tree's source."""
