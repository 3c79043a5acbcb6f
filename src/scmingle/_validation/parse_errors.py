"""Errors that name a line of an input file."""

from os import PathLike


def make_parse_error(path: str | PathLike[str], line_number: int, message: str) -> ValueError:
    return ValueError(f"{path}, line {line_number}: {message}")
