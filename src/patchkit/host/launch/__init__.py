"""A server's launch command: reading it, checking it, and running it with patches."""
