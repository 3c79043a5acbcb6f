"""Numerical routines that several cores use."""
