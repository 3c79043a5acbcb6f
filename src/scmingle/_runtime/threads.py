"""The thread pool that runs all numba kernels, and the limit on BLAS threads."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from numbers import Integral

import joblib
from threadpoolctl import get_cached_controller

_THREAD_NAME_PREFIX = "scmingle-pool"
_MAX_THREADS_PER_CORE = 4
_PENDING_TASKS_PER_THREAD = 2

_get_core_count = cache(joblib.cpu_count)


def get_thread_count(n_jobs: int | None) -> int:
    """Convert ``n_jobs`` to a number of threads. ``None`` and -1 select every core available to the process."""
    if n_jobs is None or n_jobs == -1:
        return _get_core_count()
    if not isinstance(n_jobs, Integral) or n_jobs < 1:
        raise ValueError(f"n_jobs must be a positive integer, or -1 or None for all cores; got {n_jobs!r}.")
    return min(int(n_jobs), _MAX_THREADS_PER_CORE * _get_core_count())


@cache
def _get_executor(n_threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_threads, thread_name_prefix=_THREAD_NAME_PREFIX)


if hasattr(os, "register_at_fork"):  # A forked child inherits the executors, but not their threads.
    os.register_at_fork(after_in_child=_get_executor.cache_clear)


def map_in_threads[T, R](function: Callable[[T], R], items: Sequence[T], n_jobs: int | None) -> Iterator[R]:
    """Apply ``function`` to each item, and yield the results in input order.

    The number of pending tasks is bounded, which limits memory use and the latency of a ``KeyboardInterrupt``.
    """
    n_threads = get_thread_count(n_jobs)
    # A worker that waited for tasks on its own executor would deadlock.
    is_worker = threading.current_thread().name.startswith(_THREAD_NAME_PREFIX)
    if n_threads == 1 or len(items) == 1 or is_worker:
        return map(function, items)
    return _get_executor(n_threads).map(function, items, buffersize=_PENDING_TASKS_PER_THREAD * n_threads)


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread: idle BLAS threads busy-wait, and its rounding depends on the thread count."""
    with get_cached_controller().limit(limits=1, user_api="blas"):
        yield
