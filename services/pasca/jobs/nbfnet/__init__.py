"""Link prediction jobs: train, evaluate, predict and search."""
