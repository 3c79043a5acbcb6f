"""The topic model on plain arrays."""
