"""Finding a tree's hand edits, and making them an applied patch."""
