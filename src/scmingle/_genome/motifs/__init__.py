"""Motif scans of peak sequences, and motif enrichment against a GC- and width-matched background."""
