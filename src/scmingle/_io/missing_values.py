"""The tokens that denote a missing value in labels, gene lists and numeric columns."""

MISSING_VALUE_TOKENS = frozenset({"", "NA", "#N/A", "NaN", "nan", "<NA>", "None"})
"""A missing value as R, spreadsheets and pandas write it. A reader may add the placeholders of its own format."""
