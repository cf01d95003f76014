"""What `probe` reads in a tree's source. It runs on the tree's machine: standard library only."""
