"""Readers and writers of all input and output files."""
