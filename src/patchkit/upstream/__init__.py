"""Reading commits from an upstream git repository."""
