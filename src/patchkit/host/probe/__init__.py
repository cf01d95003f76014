"""What `probe` reads in a tree's source."""
