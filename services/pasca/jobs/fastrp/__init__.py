"""The fastrp job: an embedding for every node."""
