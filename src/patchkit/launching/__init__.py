"""A server's launch command: reading it, rehearsing it, and running it with patches."""
