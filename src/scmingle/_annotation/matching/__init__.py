"""Cluster-level comparison of the query with the reference: pseudobulk statistics and novelty scores."""
