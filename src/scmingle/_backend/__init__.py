"""Row blocks of counts, and the primitives for the compute-intensive operations on them."""

from .numba.e_step import EStepParameters, LeaveOneOut, SufficientStatistics, UpdateThresholds, run_e_step
from .numba.groups import sum_groups
from .numba.m_step import run_m_step
from .numba.neighbors import find_nearest_neighbors
from .numba.products import matmul, transpose_matmul
from .numba.topic_matrix import TopicMatrix

__all__ = [
    "EStepParameters",
    "LeaveOneOut",
    "SufficientStatistics",
    "TopicMatrix",
    "UpdateThresholds",
    "find_nearest_neighbors",
    "matmul",
    "run_e_step",
    "run_m_step",
    "sum_groups",
    "transpose_matmul",
]
