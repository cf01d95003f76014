"""From two versions of a module to edits. `module.derive_edits` is the entry point."""
