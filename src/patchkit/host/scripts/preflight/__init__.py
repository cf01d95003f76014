"""Runs a launch command in the serving interpreter, up to the end of its argument checks."""
