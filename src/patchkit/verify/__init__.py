"""Checks of planned sources, all made before anything is written."""
