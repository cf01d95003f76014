"""Reading unified diffs, as people have them."""
