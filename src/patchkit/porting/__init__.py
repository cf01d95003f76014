"""`rebase` and `backport`: carrying patches to a tree that they were not made for."""
