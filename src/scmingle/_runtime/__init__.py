"""Logging, warnings, progress bars and threads."""
