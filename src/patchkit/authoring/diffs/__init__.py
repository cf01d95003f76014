"""Reading diffs, and converting them to patches."""
