"""A tree's state folder, and the only code that writes to a tree."""
