"""Checks of the planned sources. They all run before anything is written."""
