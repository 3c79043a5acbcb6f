"""Differential accessibility and expression, marker tests and the mask explainer."""
