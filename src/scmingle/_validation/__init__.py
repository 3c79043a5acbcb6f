"""Validation of counts, genome assemblies and feature matches."""
