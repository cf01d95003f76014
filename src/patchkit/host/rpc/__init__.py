"""Calling this package's functions on another machine, over ssh's standard streams."""
