"""The reference: its summary, its file format, and the alignment of its features with those of a query."""
