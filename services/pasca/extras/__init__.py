"""Columns that a model may read beside the features, for its own node alone."""
