"""Evaluate topic fits on held-out counts."""

import numpy as np
import scipy.sparse as sp

CELL_BATCH_SIZE = 1000


def split_counts(counts):
    """Split the counts by binomial thinning into 90% training and 10% test counts, and drop all-zero features."""
    train_counts = sp.csr_matrix(counts[:, counts.getnnz(axis=0) > 0], dtype=np.int32)
    test_counts = train_counts.copy()
    test_counts.data[:] = np.random.default_rng(0).binomial(train_counts.data, 0.1)
    train_counts.data -= test_counts.data
    train_counts.eliminate_zeros()
    test_counts.eliminate_zeros()
    return train_counts, test_counts


def compute_log_likelihood(counts, theta, beta):
    """Return the log-likelihood per count in nats, ``sum(counts * log(theta @ beta.T)) / sum(counts)``.

    ``theta`` has shape ``(n_cells, n_topics)`` and ``beta`` has shape ``(n_genes, n_topics)``.
    """
    log_likelihood = 0.0
    for start in range(0, len(theta), CELL_BATCH_SIZE):
        block = counts[start : start + CELL_BATCH_SIZE].tocoo()
        log_likelihood += block.data @ np.log((theta[start + block.row] * beta[block.col]).sum(axis=1, dtype=float))
    return log_likelihood / counts.sum()
