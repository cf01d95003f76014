"""Patches and sources in, new sources and outcomes out. Nothing here writes."""
