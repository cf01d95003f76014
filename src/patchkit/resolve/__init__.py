"""From a command's arguments to the patches that they mean."""
