"""The library: a function for each command, which returns a typed result and prints nothing."""
