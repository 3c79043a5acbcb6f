"""Logging, warnings and progress bars."""

import functools
import logging
import os
import warnings
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from pathlib import Path

from tqdm.auto import tqdm

logger = logging.getLogger("scmingle")

_PACKAGE_PREFIX = f"{Path(__file__).parents[1]}{os.sep}"
_PROGRESS_DELAY_SECONDS = 3

recorded_warnings: ContextVar[list[str] | None] = ContextVar("recorded_warnings", default=None)


def record_warnings[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Collect the warnings of each call in ``recorded_warnings``, so that they can be stored with its result."""

    @functools.wraps(function)
    def call_and_record(*args: P.args, **kwargs: P.kwargs) -> R:
        with recorded_warnings.set([]):
            return function(*args, **kwargs)

    return call_and_record


def warn(message: str) -> None:
    """Issue a ``UserWarning`` about the data, attributed to the first caller outside this package."""
    if (messages := recorded_warnings.get()) is not None:
        messages.append(message)
    warnings.warn(message, UserWarning, skip_file_prefixes=(_PACKAGE_PREFIX,))


def track_progress[T](items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Iterate over ``items``, with a progress bar that appears after a few seconds."""
    return tqdm(items, desc=description, total=total, delay=_PROGRESS_DELAY_SECONDS, leave=False)


def format_values(values: Iterable[object], limit: int = 8) -> str:
    """Format the first ``limit`` values for an error message."""
    values = list(values)
    text = ", ".join(repr(str(value)) for value in values[:limit])
    return f"{text} and {len(values) - limit} more" if len(values) > limit else text or "nothing"
