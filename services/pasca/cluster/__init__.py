"""Ray: starting it, and the workers that run on it."""
