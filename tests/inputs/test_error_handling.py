"""Invalid arguments raise before the computation starts, and an interrupted call does not modify its input."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from jobs import ANNOTATE, COUNT_READERS, LDA_TOPICS, MODEL_JOBS, SPECIFIC_PEAKS, get_job_name

from scmingle._data.matrix_blocks import MatrixBlocks


def add_read_hook(monkeypatch, hook):
    """Call ``hook`` before each block is read, and before any hook that was added earlier."""
    read_block = MatrixBlocks.read_block

    def read_block_with_hook(self, block_index):
        hook()
        return read_block(self, block_index)

    monkeypatch.setattr(MatrixBlocks, "read_block", read_block_with_hook)


@pytest.mark.parametrize("job", MODEL_JOBS, ids=get_job_name)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": "count"}, "no layer 'count'"),
        ({"use_raw": True}, "no .raw"),
        ({"mod": "rna"}, "not a MuData"),
        ({"mask_var": "absent"}, "no column 'absent'"),
        ({"mask_var": np.ones(3, bool)}, "mask_var must be a boolean array"),
        ({"feature_key": "absent"}, "no column 'absent'"),
        ({"n_jobs": 0}, "positive integer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_option_raises_before_any_block_is_read(job, options, message, monkeypatch):
    job.get_expected_result()  # Fit the cached models before the hook is added.
    add_read_hook(monkeypatch, lambda: pytest.fail("A block was read."))
    with pytest.raises((KeyError, ValueError), match=message):
        job.run(job.make_input(), **options)


@pytest.mark.parametrize("job", [job for job in COUNT_READERS if job is not SPECIFIC_PEAKS], ids=get_job_name)
def test_keyboard_interrupt_at_last_block_read_leaves_input_unchanged(job, monkeypatch):
    job.get_expected_result()
    reads = []
    add_read_hook(monkeypatch, lambda: reads.append(None))
    job.run(job.make_input())
    n_reads_in_two_runs = 2 * len(reads)
    adata = job.make_input()

    def interrupt_last_read():
        if len(reads) + 1 == n_reads_in_two_runs:
            raise KeyboardInterrupt

    add_read_hook(monkeypatch, interrupt_last_read)
    with pytest.raises(KeyboardInterrupt):
        job.run(adata)
    assert repr(adata) == repr(job.make_input())
    assert (adata.X != job.make_input().X).nnz == 0


def test_concurrent_calls_match_sequential_calls():
    concurrent_jobs = [LDA_TOPICS, ANNOTATE] * 2
    expected_results = [job.get_expected_result() for job in concurrent_jobs]
    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(lambda job: job.run(job.make_input()), concurrent_jobs))
    for actual, expected in zip(results, expected_results, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)


OVERSIZED_REQUESTS_SCRIPT = """
import resource
import anndata, numpy as np, pytest, scmingle as sm

small_fit = sm.tl.lda_topics(sm.datasets.simulate_rna(50, n_genes=40), 2, copy=True)
large_fit = anndata.AnnData(obsm={"X_lda": np.full((300_000, 2), 0.5)}, uns=small_fit.uns, shape=(300_000, 0))
virtual_memory_bytes = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (virtual_memory_bytes + 2**30,) * 2)

with pytest.raises(ValueError, match="hellinger_neighbors"):
    sm.tl.hellinger_distances(large_fit)
with pytest.raises(ValueError, match="n_topics"):
    sm.tl.lda_topics(small_fit, 10**9)
with pytest.raises(ValueError, match="n_clusters"):
    sm.tl.kmedoids(large_fit, 200_000)
with pytest.raises(ValueError, match="n_neighbors"):
    sm.pp.hellinger_neighbors(large_fit, n_neighbors=200_000)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="requires /proc and RLIMIT_AS")
def test_oversized_requests_raise_value_error_under_memory_limit():
    result = subprocess.run([sys.executable, "-c", OVERSIZED_REQUESTS_SCRIPT], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
