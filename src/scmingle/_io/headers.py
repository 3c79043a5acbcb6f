"""Find the columns of a table by their headers."""

import re
from collections.abc import Iterable, Sequence


def normalize_header(name: object) -> str:
    """Convert a header to lower case, and remove spaces and punctuation."""
    return re.sub(r"[\W_]", "", str(name).lower())


def match_headers(headers: Sequence[str], patterns: Iterable[str]) -> list[int]:
    """Return the indices of the normalized headers that match the first pattern with any match."""
    keys = list(map(normalize_header, headers))
    matches = ([index for index, key in enumerate(keys) if re.fullmatch(pattern, key)] for pattern in patterns)
    return next(filter(None, matches), [])
