"""What is recorded of applied patches, and how they are taken out again from that alone."""
