"""Selection of the torch device, and torch's global settings during a call."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from .._runtime.reporting import logger
from .._runtime.threads import get_thread_count, limit_blas_threads


def resolve_device(name: str | torch.device) -> torch.device:
    """Convert the ``device`` option to a usable device, or raise ``ValueError``."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() and _is_device_usable("cuda") else "cpu")
    if str(name).partition(":")[0] not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N'; got {name!r}.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"device={name!r}, but torch finds {torch.cuda.device_count()} CUDA devices. Use 'cpu'.")
    if device.type == "cuda" and not _is_device_usable(device):
        raise ValueError(
            f"device={name!r}, but this build of torch does not support that GPU. Use 'cpu', or another build."
        )
    return device


def _is_device_usable(device: str | torch.device) -> bool:
    """Run a matrix product, since torch reports a GPU as available even if the build lacks its architecture."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ones = torch.ones(2, 2, dtype=torch.float32, device=device)
            return (ones @ ones).sum().item() == 8
    except (RuntimeError, AssertionError) as error:  # A build without CUDA raises AssertionError.
        logger.info("The GPU cannot be used: %s", error)
        return False


@contextmanager
def configure_torch(n_jobs: int | None) -> Iterator[None]:
    """Temporarily set torch to ``n_jobs`` threads and the default dtype float32, and BLAS to one thread."""
    with limit_blas_threads():
        previous_n_threads = torch.get_num_threads()
        previous_dtype = torch.get_default_dtype()
        torch.set_num_threads(get_thread_count(n_jobs))
        torch.set_default_dtype(torch.float32)
        try:
            yield
        finally:
            torch.set_num_threads(previous_n_threads)
            torch.set_default_dtype(previous_dtype)
