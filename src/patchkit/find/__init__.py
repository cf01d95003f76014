"""From what the user typed to the one tree that is meant."""
