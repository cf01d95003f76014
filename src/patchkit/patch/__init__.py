"""What a patch is, and how one is found and loaded."""
