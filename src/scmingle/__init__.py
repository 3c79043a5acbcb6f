"""Annotate scATAC-seq cells from a reference, and explain scRNA-seq cells with topics."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
