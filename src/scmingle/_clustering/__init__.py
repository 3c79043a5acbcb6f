"""Distances, clusters, graphs and trajectories of cells."""
