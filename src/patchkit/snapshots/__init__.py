"""Upstream releases, pinned by hash in `vendor_snapshots/` and kept in the user cache."""
