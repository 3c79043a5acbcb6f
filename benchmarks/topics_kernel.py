"""Time one E-step over all cells on one and two threads, against a lower bound from memory access.

A pass accesses a gene's row three times per non-zero: two reads and one update. ``lower_bound_ns`` is the time of those
accesses alone: two sparse products and a transposed one, without divisions, logarithms or horizontal sums.
"""

from functools import partial

import numpy as np
import scipy.sparse as sp
from common import load_dataset, report_results, time_call

from scmingle._backend import matmul, transpose_matmul
from scmingle._topics.model import (
    build_fixed_topics,
    build_momentum_schedule,
    make_uniform_proportions,
    update_block_proportions,
)
from scmingle._topics.parameters import DEFAULT_TOPIC_PARAMETERS
from scmingle._topics.sample import CellSample

N_REPEATS = 9


def measure_e_step(counts, n_topics):
    n_cells, n_genes = counts.shape
    batches = np.zeros(n_cells, np.int32)
    beta = np.random.default_rng(0).random((n_genes, n_topics), np.float32)
    topics = build_fixed_topics(beta, np.ones((n_genes, 1), np.float32), alpha=5)
    theta = make_uniform_proportions(n_cells, n_topics)
    momenta = build_momentum_schedule(DEFAULT_TOPIC_PARAMETERS.iterations_per_pass, DEFAULT_TOPIC_PARAMETERS)
    serial_blocks = CellSample(counts, batches, 1, n_jobs=1).blocks
    parallel_blocks = CellSample(counts, batches, 1, n_jobs=2).blocks

    def run_pass(blocks):
        blocks.map_and_reduce(update_block_proportions, topics, momenta, by_row=[batches, theta, theta])

    tasks = [
        partial(run_pass, serial_blocks),
        partial(run_pass, parallel_blocks),
        partial(matmul, serial_blocks, beta),
        partial(transpose_matmul, serial_blocks, theta),
    ]
    seconds = np.min([[time_call(task)[0] for task in tasks] for _ in range(N_REPEATS)], axis=0)
    serial_ns, parallel_ns, read_ns, update_ns = 1e9 * seconds / counts.nnz
    return {
        "ns_per_nonzero": serial_ns,
        "lower_bound_ns": 2 * read_ns + update_ns,
        "two_thread_speedup": serial_ns / parallel_ns,
    }


def main():
    counts = sp.csr_matrix(load_dataset("rna/zheng_pbmc_facs").X, dtype=np.float32).sorted_indices()
    rows = [
        {"n_cells": matrix.shape[0], "n_topics": n_topics, **measure_e_step(matrix, n_topics)}
        for matrix in (counts, sp.vstack([counts] * 8, format="csr"))
        for n_topics in (5, 20, 100)
    ]
    report_results("topics_kernel", rows)


if __name__ == "__main__":
    main()
