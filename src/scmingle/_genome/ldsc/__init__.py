"""Partitioned LD score regression: LD scores from a genotype panel, and the regression on them."""
