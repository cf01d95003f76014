"""All planning, for `apply` and for `revert`. It changes files and ledger in memory only."""
