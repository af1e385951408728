"""The train job: one architecture, over several seeds."""
