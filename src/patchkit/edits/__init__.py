"""The edits that a patch is made of, a file for each family."""
