"""GREAT: associate regions with genes through regulatory domains, and test gene sets for enrichment."""
