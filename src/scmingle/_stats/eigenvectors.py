"""The leading eigenpairs of a symmetric operator, without forming its matrix."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.linalg import LinAlgWarning, qr
from scipy.sparse.linalg import lobpcg


def compute_leading_eigenvectors(
    apply_operator: Callable[[np.ndarray], np.ndarray],
    n_cells: int,
    n_vectors: int,
    n_iterations: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return up to ``n_vectors`` positive eigenvalues in descending order, and the cells x k eigenvectors.

    They are the approximations after ``n_iterations`` of LOBPCG.
    """
    random_vectors = rng.standard_normal((n_cells, min(n_vectors, n_cells)), np.float32)
    # LOBPCG stops immediately on a low-rank operator, and this power iteration then already spans its range.
    initial_vectors = qr(apply_operator(random_vectors), mode="economic", check_finite=False)[0]
    # LOBPCG warns about the iteration limit, and about ill-conditioned directions that it then drops. These filters are
    # specific and stay installed, because catch_warnings is not thread-safe.
    warnings.filterwarnings("ignore", category=UserWarning, module=__name__)
    warnings.filterwarnings("ignore", category=LinAlgWarning, module=lobpcg.__module__)
    values, vectors = lobpcg(apply_operator, initial_vectors, maxiter=n_iterations, tol=1e-12)
    n_positive = np.count_nonzero(values > 1e-6 * max(values.max(), 1e-6))
    order = np.argsort(-values)[:n_positive]
    return values[order].astype(np.float32), vectors[:, order].astype(np.float32)
