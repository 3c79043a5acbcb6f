"""Genomic interval operations and enrichment tests, on arrays and tables."""
