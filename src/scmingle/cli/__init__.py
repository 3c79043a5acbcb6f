"""The ``scmingle`` command: a thin layer over the public functions, for pipelines."""

from ._main import main

__all__ = ["main"]
