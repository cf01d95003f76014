"""Other machines: patchkit plans here, and the code that touches a tree runs there."""
