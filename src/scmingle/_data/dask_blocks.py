"""Row blocks of a Dask array. Kernels run on the workers, and only their results are transferred."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import batched, pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp

from .._backend.blocks import Kernel, RowBlocks, combine_block_results
from .._runtime.threads import get_thread_count
from .._validation.values import InvalidValueError
from .matrices import BlockPreprocessor

type _TaskResult = tuple[Any, Any] | InvalidValueError

_REDUCTION_BATCH_SIZE = 4


class DaskBlocks(RowBlocks):
    """One block for each row chunk, computed by the active ``dask.distributed`` client or else by threads."""

    def __init__(self, matrix: Any, preprocessor: BlockPreprocessor, n_jobs: int | None) -> None:
        self._matrix = matrix.rechunk({1: -1})
        self._preprocessor = preprocessor
        self._n_jobs = n_jobs
        self.edges = np.cumsum([0, *self._matrix.chunks[0]])
        self.n_features = preprocessor.mapping.shape[1]

    def map_and_reduce(self, kernel: Kernel, *shared: Any, by_row: Sequence[np.ndarray] = ()) -> tuple[Any, Any]:
        # The shared arguments form one task, so they are sent once, and can be recomputed if a worker fails.
        kernel_call = dask.delayed(_KernelCall(self._preprocessor, kernel, shared), traverse=False)
        block_arguments = np.empty((len(self.edges) - 1, 1), object)
        for block_index, (start, stop) in enumerate(pairwise(self.edges.tolist())):
            block_arguments[block_index, 0] = start, [values[start:stop] for values in by_row]
        # Dask fuses a blockwise task with the task that reads its chunk, so the counts are never transferred.
        operands = self._matrix, "ij", da.from_array(block_arguments, chunks=1, name=False), "ij", kernel_call, None
        block_results = da.blockwise(_run_kernel, "ij", *operands, align_arrays=False, meta=block_arguments[:0, :0])
        tasks = list(block_results.to_delayed()[np.diff(self.edges) > 0, 0])
        while len(tasks) > 1:
            batches = batched(tasks, _REDUCTION_BATCH_SIZE, strict=False)
            tasks = [dask.delayed(_combine_task_results)(*batch) for batch in batches]
        # The graph contains the by_row arrays by design, so Dask's warning about large graphs does not apply.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            result = tasks[0].compute(num_workers=get_thread_count(self._n_jobs))
        if isinstance(result, InvalidValueError):
            raise result
        return result

    def map_features(self, mapping: sp.csr_matrix) -> RowBlocks:
        return DaskBlocks(self._matrix, self._preprocessor.compose_mapping(mapping), self._n_jobs)


class _KernelCall:
    """A kernel with its shared arguments. Dask would traverse a tuple or a dataclass, but not a plain class."""

    def __init__(self, preprocessor: BlockPreprocessor, kernel: Kernel, shared_arguments: tuple[Any, ...]) -> None:
        self.preprocessor = preprocessor
        self.kernel = kernel
        self.shared_arguments = shared_arguments


def _run_kernel(chunk: Any, block_arguments: np.ndarray, kernel_call: _KernelCall) -> _TaskResult:
    start, by_row = block_arguments.item()
    try:
        block = kernel_call.preprocessor(chunk, start)
    except InvalidValueError as error:
        # Returning the error lets the reduction report the first invalid row, whatever the order of execution.
        return error
    return kernel_call.kernel(block, *by_row, *kernel_call.shared_arguments)


def _combine_task_results(*results: Any) -> _TaskResult:
    for result in results:
        if isinstance(result, InvalidValueError):
            return result
    # Sums are accumulated in place, and a task must not modify its inputs because it may be retried.
    first_rows, first_sums = results[0]
    return combine_block_results([(first_rows, deepcopy(first_sums)), *results[1:]])
