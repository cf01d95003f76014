"""Remote hosts: planning runs on the client, and code that touches a tree runs over ssh."""
