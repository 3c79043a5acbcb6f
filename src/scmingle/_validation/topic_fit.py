"""Checks that a stored topic fit still matches the cells and genes of its object."""

import numpy as np
import pandas as pd

# Each topic sums to 1 over the genes, up to rounding error.
_MIN_TOPIC_MASS = 0.999


def validate_topic_mass(beta: np.ndarray, key: str) -> None:
    """Raise ``ValueError`` if genes were removed from ``beta``, of shape (n_genes, n_topics), after the fit ``key``."""
    min_mass = beta.sum(axis=0, dtype=np.float64).min()
    if min_mass < _MIN_TOPIC_MASS:
        raise ValueError(
            f"Genes were dropped after the fit {key!r}: one topic retains {min_mass:.1%} of its probability mass. "
            "Use the object with all of its genes, or run tl.lda_topics again."
        )


def validate_single_fit(theta: np.ndarray, n_fitted_cells: int, n_cells: int, key: str) -> None:
    """Raise ``ValueError`` if ``theta``, of shape (n_cells, n_topics), concatenates separate fits.

    Distinct proportions are counted instead of rows, because duplicates of the fitted cells are valid.
    """
    if len(pd.unique(theta[:, 0])) > n_fitted_cells:
        raise ValueError(
            f"The fit {key!r} used {n_fitted_cells} cells, but the data have {n_cells}. Separate fits have "
            "different topics and cannot be concatenated: run tl.lda_topics again on all cells."
        )
